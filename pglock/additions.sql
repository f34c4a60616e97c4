-- Additions to version 1. A program that does not know them works with them, and
-- one that knows them works without, so they do not change the version.

ALTER TABLE joblock.job ADD COLUMN IF NOT EXISTS skips bigint NOT NULL DEFAULT 0;
CREATE INDEX IF NOT EXISTS run_schedule ON joblock.run (job_id, token) WHERE schedule IS NOT NULL;
