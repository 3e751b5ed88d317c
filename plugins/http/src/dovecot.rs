//! What `dovecot/rosterd.lua` asks. Lua has no JSON, so these speak lines. An answer is always 200
//! with `ok` or `no` on its first line: no error of any kind can then pass for an unknown user.

use rosterd_plugin::{Error, Host, Key, Login, Path, Result, untagged};

use crate::response::Response;

fn text(body: String) -> Result<Response> {
    Ok(Response::new(200, "text/plain", body))
}

/// The body is the user, the service, the address and then the password, a line each.
pub async fn passdb(host: &Host, body: &[u8]) -> Result<Response> {
    let [user, service, remote, password] =
        body.splitn(4, |&byte| byte == b'\n').collect::<Vec<_>>()[..]
    else {
        return Err(Error::invalid("expected four lines"));
    };
    let (service, remote) =
        (String::from_utf8_lossy(service), String::from_utf8_lossy(remote).parse().ok());
    match host.login(&Login { user, password, service: &service, remote }).await? {
        Some(user) => text(format!("ok\nuser={user}\n")),
        None => text("no\n".into()),
    }
}

/// The body is the user, or an address of theirs with a tag. A disabled user is found too, and so
/// still gets mail.
pub async fn userdb(host: &Host, delimiters: &str, name: &[u8]) -> Result<Response> {
    let (name, mut found) = (str::from_utf8(name).unwrap_or_default(), None);
    for name in [name].into_iter().chain(untagged(name, delimiters).as_deref()) {
        if let Some(profile) = host.profile(name, &["home", "uid", "gid", "quota"]).await?.found() {
            found = Some((Key::new("users", name)?, profile));
            break;
        }
    }
    let Some((key, profile)) = found else { return text("no\n".into()) };
    // With no `home`, Dovecot makes one from the name, which must not lead into someone else's.
    let climbs =
        key.name().contains('/') || key.name().split('@').any(|part| part.starts_with('.'));
    if climbs && profile.get(["home"]).is_none_or(|home| home.is_empty()) {
        return Err(Error::unavailable(format!(
            "{key} needs a `home`, since its name is no folder's"
        )));
    }
    let mut lines = format!("ok\nuser={}\n", key.name());
    for field in [&["home"][..], &["uid"], &["gid"], &["quota", "bytes"], &["quota", "messages"]] {
        let Some(node) = profile.get(field).filter(|node| !node.is_empty()) else { continue };
        let sound = |text: &&str| {
            if field[0] == "quota" {
                text.parse::<u64>().is_ok()
            } else {
                !text.contains(char::is_control)
            }
        };
        let Some(value) = node.text().filter(sound) else {
            let error = Error::unavailable(format!("{key}: {} cannot be used", field.join("/")));
            log::warn!("userdb: {error}");
            return Err(error);
        };
        lines += &format!("{}={value}\n", field.join("_"));
    }
    text(lines)
}

/// The users after the one that the body names, a line each; none at the end.
pub async fn users(host: &Host, after: &[u8]) -> Result<Response> {
    let names =
        host.list(&Path::new(["users"])?, &String::from_utf8_lossy(after), 1000).await?.found();
    text(names.iter().flatten().fold("ok\n".into(), |lines, name| lines + name + "\n"))
}
