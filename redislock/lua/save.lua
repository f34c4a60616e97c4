-- Makes a change to a job, if the job and the server are as the caller saw them.

local oldRevision, oldSince, newRevision, newRecord, step, stepsKept, resetRefusals, wakes = unpack(ARGV, 3, 10)
local visit, firstRun = 11, 16 -- the runs are pairs of a token and an entry, which is empty to drop the run

if revision == newRevision then
  return reply('ok') -- the client lost the answer, and has sent the change again
elseif revision ~= oldRevision or (oldSince ~= '' and since ~= oldSince) then
  return reply('conflict')
end

for i = firstRun, #ARGV, 2 do
  local token, entry = ARGV[i], ARGV[i + 1]
  redis.call('ZREMRANGEBYSCORE', runsKey, token, token)
  if entry ~= '' then redis.call('ZADD', runsKey, token, entry) end
end
if step ~= '' then
  redis.call('LPUSH', stepsKey, step)
  redis.call('LTRIM', stepsKey, 0, stepsKept - 1)
end
if resetRefusals == '1' then redis.call('DEL', refusalsKey) end
tally(visit)
redis.call('HSET', jobKey, 'format', '1', 'revision', newRevision, 'record', newRecord, 'replid', replid, 'since', since)
local watched = wakes == '1' and wake()

revision, record = newRevision, '' -- the caller knows the record
return reply(watched and 'watched' or 'ok')
