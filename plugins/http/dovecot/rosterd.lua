-- Dovecot's passdb and userdb, for 2.3 and 2.4, from rosterd's `http` plugin.
-- Set these two, and let only root and the group dovecot read the file.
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

---@param request Request
---@return integer, table<string, string?>|string|nil
function auth_userdb_lookup(request)
  local lines, reason = ask("userdb", request.user)
  if not lines then
    return lines == false and auth.USERDB_RESULT_USER_UNKNOWN or auth.USERDB_RESULT_INTERNAL_FAILURE, reason or ""
  end
  local user = fields(lines)
  local bytes, messages = user.quota_bytes, user.quota_messages
  user.quota_bytes, user.quota_messages = nil, nil
  if request.protocol then
    user.quota_storage_size = bytes and bytes ~= "0" and bytes .. "B" or nil
    user.quota_message_count = messages ~= "0" and messages or nil
  elseif bytes or messages then
    user.quota_rule = "*:bytes=" .. (bytes or 0) .. ":messages=" .. (messages or 0)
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
