<?php
$config['session_storage'] = 'php';

// Tell Dovecot the browser's address before each login.
rcube_plugin_api::get_instance()->register_hook('storage_connect', function ($options) {
    $options['preauth_ident']['x-originating-ip'] = rcube_utils::remote_addr();
    return $options;
});

// Let users change their password.
$config['plugins'][] = 'password';
$config['password_driver'] = 'httpapi';
$config['password_confirm_current'] = true;
$config['password_httpapi_var_user'] = 'user';
$config['password_httpapi_var_curpass'] = 'curpass';
$config['password_httpapi_var_newpass'] = 'newpass';
$config['password_http_client'] = ['headers' => ['Authorization' => 'Bearer @PASSWORD_TOKEN@']];
rcube_plugin_api::get_instance()->register_hook('startup', function () {
    $url = 'http://127.0.0.1:8425/v1/password?remote=' . urlencode(rcube_utils::remote_addr());
    rcube::get_instance()->config->set('password_httpapi_url', $url);
});

$config['imap_host'] = '127.0.0.1:@PORT@43';
$config['smtp_host'] = '127.0.0.1:@PORT@87';
$config['db_dsnw'] = 'sqlite:///@DIR@/roundcube/data/roundcube.db?mode=0600';
$config['temp_dir'] = $config['log_dir'] = '@DIR@/roundcube/data';
$config['des_key'] = '@KEY@';
