-- Adds one job to a BullMQ 5 queue, unless the queue still has a job with its id.
-- KEYS: the job, meta, id, wait, paused, delayed, marker, events. ARGV: id, name, data, options, timestamp, delay.
local job, meta, counter, wait, paused, delayed, marker, events = unpack(KEYS)
local id, name, data, options, timestamp, delay = unpack(ARGV)

if redis.call("EXISTS", job) == 1 then
  return 0
end

local maxEvents = redis.call("HGET", meta, "opts.maxLenEvents") or 10000
---@param ... string
local function announce(...)
  redis.call("XADD", events, "MAXLEN", "~", maxEvents, "*", ...)
end

local number = redis.call("INCR", counter)
local isPaused = redis.call("HEXISTS", meta, "paused") == 1
redis.call("HSET", job, "name", name, "data", data, "opts", options)
redis.call("HSET", job, "timestamp", timestamp, "delay", delay, "priority", 0)
announce("event", "added", "jobId", id, "name", name)

-- Idle workers block on the marker: its member 0 says that a job waits, and 1 when the next delayed one is due.
if delay == "0" then
  redis.call("LPUSH", isPaused and paused or wait, id)
  announce("event", "waiting", "jobId", id)
  if not isPaused then
    redis.call("ZADD", marker, 0, "0")
  end
else
  -- A score is the due time in milliseconds, above twelve bits that keep the order.
  local due = tonumber(timestamp) + tonumber(delay)
  redis.call("ZADD", delayed, string.format("%.0f", due * 4096 + number % 4096), id)
  announce("event", "delayed", "jobId", id, "delay", string.format("%.0f", due))
  if not isPaused then
    local first = redis.call("ZRANGE", delayed, 0, 0, "WITHSCORES")
    redis.call("ZADD", marker, string.format("%.0f", math.floor(first[2] / 4096)), "1")
  end
end
return 1
