-- A workload for load.lua: a body; the stand-in for the key in it; a pattern for a reply's proper ending.
local body, blank, ending = ...
-- Every key is as long as its stand-in, so the request is formatted only once.
local head, tail = wrk.format("POST", nil, nil, body):match("^(.*)" .. blank .. "(.*)$")
local digits = "%0" .. #blank .. "d"
local awaited = {}

local function fresh()
  local key = digits:format(math.random(1e12))
  awaited[key] = true
  return head .. key .. tail
end

local function right(reply)
  -- wrk does not say which request a reply answers, so each key is accepted once.
  local key = reply:match("Begin (%d+)")
  if not awaited[key] then
    return false
  end
  awaited[key] = nil
  local last = reply:sub(-3000)
  return last:find("End " .. key, 1, true) and last:find(ending)
end

return fresh, right
