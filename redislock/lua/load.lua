-- Reads a job for a decision.

return evicts() or reply('ok')
