-- wrk script: a fresh key in every request, and every reply checked.
-- Arguments: a seed, a workload's script and its own arguments. The body is on stdin, as it may be too long for one.
-- That script returns two functions: one makes the next request, the other says whether a reply is right.
local threads = {}

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  math.randomseed(tonumber(args[1]))
  fresh, right = assert(loadfile(args[2]))(io.read("*a"), unpack(args, 3))
  wrong = 0
end

function request()
  return fresh()
end

function response(status, headers, reply)
  if status ~= 200 or not right(reply) then
    wrong = wrong + 1
    example = status .. " " .. reply:sub(-1000)
  end
end

function done(summary)
  local errors, thread = summary.errors, threads[1]
  local failed = errors.connect + errors.read + errors.write + errors.timeout + thread:get("wrong")
  print(string.format("RESULT %d %f %d", summary.requests, summary.duration / 1e6, failed))
  print(thread:get("example") or "A connection broke, or a call timed out.")
end
