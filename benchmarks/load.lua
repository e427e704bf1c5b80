-- wrk script: a fresh key in every request, and every reply checked.
-- Arguments: a body with KEY, LAST and WORD in it; the text that a right reply holds; the rows asked for; a seed.
local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  body, expected, rows = args[1], args[2], tonumber(args[3])
  math.randomseed(tonumber(args[4]))
  wrong = 0
end

local function fill(text, key)
  return (text:gsub("KEY", key):gsub("LAST", key + rows - 1))
end

local function word()
  return (tostring(math.random(1e9)):gsub("%d", function(digit) return string.char(97 + digit) end))
end

function request()
  return wrk.format("POST", nil, nil, (fill(body, math.random(1000000 - rows)):gsub("WORD", word)))
end

function response(status, headers, reply)
  -- The key comes back as the JSON-RPC id or, over REST, in the query.
  local ends = reply:sub(1, 300) .. reply:sub(-100)
  local key = tonumber(ends:match('"id":(%d+)') or ends:match("aid %D+(%d+)"))
  if status ~= 200 or not key or not reply:find(fill(expected, key), 1, true) then
    wrong = wrong + 1
  end
end

function done(summary)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.timeout + threads[1]:get("wrong")
  print(string.format("RESULT %f %d", summary.requests / summary.duration * 1e6, failed))
end
