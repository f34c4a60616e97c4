-- Adds a visit to the tally of a job that has a record.

if revision ~= '' then tally(3) end
return reply('ok')
