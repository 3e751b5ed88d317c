<?php
$config['session_storage'] = 'php';

$config['imap_host'] = '127.0.0.1:@PORT@43';
$config['smtp_host'] = '127.0.0.1:@PORT@87';
$config['db_dsnw'] = 'sqlite:///@DIR@/roundcube/data/roundcube.db?mode=0600';
$config['temp_dir'] = $config['log_dir'] = '@DIR@/roundcube/data';
$config['des_key'] = '@KEY@';
$config['plugins'] = [];
