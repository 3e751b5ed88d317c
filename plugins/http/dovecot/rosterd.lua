-- Dovecot's passdb and userdb, for 2.3 and 2.4, from rosterd's `http` plugin.
-- Set its address and its `dovecot_token` here, and let only root and the group dovecot read the file.
local URL = "http://127.0.0.1:8425"
local TOKEN = "change-me"

local auth = dovecot.auth
local client

---@class Request
---@field user string
---@field service string? in 2.3
---@field rip string? in 2.3
---@field protocol string? in 2.4
---@field remote_ip string? in 2.4

---Gives the lines after "ok", false for "no", or nil and a reason if there is no answer.
---@param resource string
---@param body string
---@return string|false|nil
---@return string?
local function ask(resource, body)
  if not client then
    -- 2.4 renamed the settings and refuses the old names, while 2.3 ignores the new ones.
    local is_2_3, made = pcall(dovecot.http.client, { request_absolute_timeout_msecs = 8000, max_attempts = 2 })
    client = is_2_3 and made or dovecot.http.client({ request_absolute_timeout = "8s", request_max_attempts = 2 })
  end
  local request = client:request({ url = URL .. "/v1/dovecot/" .. resource, method = "POST" })
  request:add_header("Authorization", "Bearer " .. TOKEN)
  request:set_payload(body)
  local response = request:submit()
  local verdict, lines = (response:payload() or ""):match("^(%a+)\n(.*)$")
  if response:status() == 200 and verdict == "ok" then
    return lines
  elseif response:status() == 200 and verdict == "no" then
    return false
  end
  return nil, "rosterd: " .. response:status() .. " " .. response:reason()
end

---@param lines string
---@return table<string, string?>
local function fields(lines)
  local found = {}
  for name, value in lines:gmatch("([^=\n]+)=([^\n]*)") do
    found[name] = value
  end
  return found
end

---@param request Request
---@param password string
---@return integer, table<string, string?>|string|nil
function auth_password_verify(request, password)
  if request.user:find("\n") then
    return auth.PASSDB_RESULT_PASSWORD_MISMATCH, ""
  end
  local service, remote = request.protocol or request.service or "", request.remote_ip or request.rip or ""
  local lines, reason = ask("passdb", table.concat({ request.user, service, remote, password }, "\n"))
  if lines then
    return auth.PASSDB_RESULT_OK, fields(lines)
  end
  return lines == false and auth.PASSDB_RESULT_PASSWORD_MISMATCH or auth.PASSDB_RESULT_INTERNAL_FAILURE, reason or ""
end

---The setting that 2.4 has for each option of a 2.3 mail location.
---@type table<string, string?>
local LOCATION_OPTIONS = {
  ALT = "mail_alt_path",
  CONTROL = "mail_control_path",
  DIRNAME = "mailbox_directory_name",
  INBOX = "mail_inbox_path",
  INDEX = "mail_index_path",
  INDEXCACHE = "mail_cache_path",
  INDEXPVT = "mail_index_private_path",
  ITERINDEX = "mailbox_list_iter_from_index_dir",
  LAYOUT = "mailbox_list_layout",
  MAILBOXDIR = "mailbox_root_directory_name",
  SUBSCRIPTIONS = "mailbox_subscriptions_filename",
  ["UTF-8"] = "mailbox_list_utf8",
  VOLATILEDIR = "mail_volatile_path",
}

---Turns a location such as maildir:~/Maildir:LAYOUT=fs into the settings of 2.4.
---@param user table<string, string?>
---@param location string
---@return string? problem
local function set_location_2_4(user, location)
  local driver, path, options = location:match("^(%w+):([^:]*)(.*)$")
  if not driver then
    return "mail_location must begin with a format, such as maildir:"
  end
  user.mail_driver, user.mail_path = driver, path
  -- In 2.3 the location also decides where INBOX is, and a maildir has it at its top.
  user.mail_inbox_path = driver == "maildir" and "." or ""
  for name, value in options:gmatch(":([^:=]+)=?([^:]*)") do
    local setting = LOCATION_OPTIONS[name]
    if not setting then
      return "mail_location has the option " .. name .. ", which rosterd.lua cannot give to Dovecot 2.4"
    end
    user[setting] = value == "" and "yes" or value
  end
  return nil
end

---@param user table<string, string?>
---@param setting string
---@param limit string?
---@param unit string
local function set_limit_2_4(user, setting, limit, unit)
  if limit then
    local value = tonumber(limit) == 0 and "unlimited" or limit .. unit
    -- The plain name replaces a global default. With "*/" it also replaces one in a quota's own block.
    user[setting], user["*/" .. setting] = value, value
  end
end

---@param request Request
---@return integer, table<string, string?>|string|nil
function auth_userdb_lookup(request)
  local lines, reason = ask("userdb", request.user)
  if not lines then
    return lines == false and auth.USERDB_RESULT_USER_UNKNOWN or auth.USERDB_RESULT_INTERNAL_FAILURE, reason or ""
  end
  local user = fields(lines)
  local bytes, messages, location = user.quota_bytes, user.quota_messages, user.mail_location
  user.quota_bytes, user.quota_messages, user.mail_location = nil, nil, nil
  if request.protocol then
    set_limit_2_4(user, "quota_storage_size", bytes, "B")
    set_limit_2_4(user, "quota_message_count", messages, "")
    local problem = location and set_location_2_4(user, location)
    if problem then
      return auth.USERDB_RESULT_INTERNAL_FAILURE, "rosterd: " .. problem
    end
  else
    user.mail = location or user.mail
    if bytes or messages then
      user.quota_rule = "*:bytes=" .. (bytes or 0) .. ":messages=" .. (messages or 0)
    end
  end
  return auth.USERDB_RESULT_OK, user
end

---@return string[]
function auth_userdb_iterate()
  local users = {}
  repeat
    local before = #users
    for user in assert(ask("users", users[before] or "")):gmatch("[^\n]+") do
      users[#users + 1] = user
    end
  until #users == before
  return users
end
