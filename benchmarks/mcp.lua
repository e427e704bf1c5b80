-- A workload for load.lua: a body with KEY, LAST and WORD in it; the text that a right reply holds; the rows asked for.
local body, expected, rows = ...

local function fill(text, key)
  return (text:gsub("KEY", key):gsub("LAST", key + rows - 1))
end

local function word()
  return (tostring(math.random(1e9)):gsub("%d", function(digit) return string.char(97 + digit) end))
end

local function fresh()
  return wrk.format("POST", nil, nil, (fill(body, math.random(1000000 - rows)):gsub("WORD", word)))
end

local function right(reply)
  -- The key comes back as the JSON-RPC id or, over REST, in the query.
  local ends = reply:sub(1, 300) .. reply:sub(-100)
  local key = tonumber(ends:match('"id":(%d+)') or ends:match("aid %D+(%d+)"))
  return key and reply:find(fill(expected, key), 1, true)
end

return fresh, right
