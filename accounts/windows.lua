-- Adds calls to every window, or to none. Answers with each window's wait in milliseconds: all 0 if they were added.
-- ARGV: the slots in a window, the calls, then each key's limit and seconds.
-- A window is a list of slots, oldest first: the time of its last call, and a running count before and after it.
local slots, calls = tonumber(ARGV[1]), tonumber(ARGV[2])
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)

local function slot(key, index)
  local packed = redis.call('LINDEX', key, index)
  return packed and cmsgpack.unpack(packed)
end

local function wait(key, limit, period)
  local oldest, index = slot(key, 0), 0
  while oldest and oldest.last + period <= now do
    redis.call('LPOP', key)
    oldest = slot(key, 0)
  end
  if calls > limit then return period end
  if not oldest then return 0 end
  local must_leave = slot(key, -1).after + calls - limit
  if must_leave <= oldest.before then return 0 end
  while oldest.after < must_leave do
    index = index + 1
    oldest = slot(key, index)
  end
  return oldest.last + period - now
end

local function add(key, period)
  local newest, width = slot(key, -1), period / slots
  local count = newest and newest.after or 0
  if newest and math.floor(newest.last / width) == math.floor(now / width) then
    redis.call('LSET', key, -1, cmsgpack.pack({last = now, before = newest.before, after = count + calls}))
  else
    redis.call('RPUSH', key, cmsgpack.pack({last = now, before = count, after = count + calls}))
  end
  redis.call('PEXPIRE', key, period)
end

local waits = {}
for i, key in ipairs(KEYS) do
  waits[i] = wait(key, tonumber(ARGV[2 * i + 1]), ARGV[2 * i + 2] * 1000)
end
if math.max(unpack(waits)) == 0 then
  for i, key in ipairs(KEYS) do add(key, ARGV[2 * i + 2] * 1000) end
end
return waits
