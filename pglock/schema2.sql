-- From version 1 to version 2, in which the tables hold documents that SQL does not
-- read. The tables are changed in place, so they keep their owner and their grants.

ALTER TABLE joblock.version ADD PRIMARY KEY (version);
UPDATE joblock.version SET version = 2;

ALTER TABLE joblock.job
    ADD COLUMN IF NOT EXISTS skips bigint NOT NULL DEFAULT 0, -- some databases of version 1 have it
    ADD COLUMN change text NOT NULL DEFAULT gen_random_uuid(), -- a new random text at each change
    ADD COLUMN wakes bigint NOT NULL DEFAULT 0, -- counts the changes that waiters must hear of
    ADD COLUMN record jsonb;
ALTER TABLE joblock.run ADD COLUMN document jsonb;
ALTER TABLE joblock.audit ADD COLUMN document jsonb;
ALTER TABLE joblock.host ADD COLUMN note jsonb;

SET LOCAL TimeZone = 'UTC';

-- Version 1 made a job's row before its first run.
DELETE FROM joblock.job WHERE last_token = 0;

DROP INDEX IF EXISTS joblock.run_one_at_a_time, joblock.run_slot, joblock.run_schedule;
UPDATE joblock.run SET document = jsonb_strip_nulls(to_jsonb(run) - 'job_id' - 'document');
UPDATE joblock.audit SET document = jsonb_build_object('at', at, 'actor', actor, 'action', action, 'detail', detail);
UPDATE joblock.host SET note = jsonb_strip_nulls(jsonb_build_object('refused', refused, 'refused_slot', refused_slot)) WHERE refusals > 0;
DELETE FROM joblock.host WHERE (job_id, name) IN (
    SELECT job_id, name FROM (SELECT *, row_number() OVER (PARTITION BY job_id ORDER BY seen DESC) FROM joblock.host) ranked
    WHERE row_number > 100);

UPDATE joblock.job SET record = (
    SELECT jsonb_strip_nulls(jsonb_build_object(
        'gate', gate, 'executor', executor, 'token', last_token, 'starts', last_token, 'pruned_through', pruned_through,
        'last', (SELECT document FROM joblock.run WHERE job_id = job.id ORDER BY token DESC LIMIT 1),
        'latest_slot', (SELECT max(slot) FROM joblock.run WHERE job_id = job.id),
        'schedule', scheduled.schedule, 'schedule_slot', scheduled.slot, 'last_success', success.ended,
        -- Once 1,000 runs have followed a success, the missing tokens are those of failures that were pruned.
        'failures', (
            SELECT count(*) FILTER (WHERE state <> 'running') +
                   CASE WHEN count(*) >= 1000 THEN max(token) - coalesce(success.token, 0) - count(*) ELSE 0 END
            FROM joblock.run WHERE job_id = job.id AND token > coalesce(success.token, 0))))
    FROM (SELECT) one
    LEFT JOIN (SELECT * FROM joblock.run WHERE job_id = job.id AND schedule IS NOT NULL ORDER BY token DESC LIMIT 1) scheduled ON true
    LEFT JOIN (SELECT * FROM joblock.run WHERE job_id = job.id AND state = 'ok' ORDER BY token DESC LIMIT 1) success ON true);

-- Without these columns, no statement of an older release can start a run.
ALTER TABLE joblock.job ALTER record SET NOT NULL, DROP gate, DROP executor, DROP last_token, DROP pruned_through;
ALTER TABLE joblock.run ALTER document SET NOT NULL,
    DROP nonce, DROP slot, DROP schedule, DROP host, DROP pid, DROP started, DROP expires, DROP ended, DROP state, DROP outcome, DROP decision;
ALTER TABLE joblock.audit ALTER document SET NOT NULL, DROP at, DROP actor, DROP action, DROP detail;
ALTER TABLE joblock.host DROP refused, DROP refused_slot;
ALTER TABLE joblock.host RENAME refusals TO notes;

-- revision also differs after a record was edited by hand, so that no host overwrites
-- what it has not read.
CREATE FUNCTION joblock.revision(change text, record jsonb) RETURNS text LANGUAGE sql IMMUTABLE
RETURN coalesce(change || ':' || jsonb_hash(record)::text, '');

-- visit adds to the tally of a job whose row the caller has locked.
CREATE FUNCTION joblock.visit(job_key integer, host_name text, at timestamptz, new_note jsonb) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE joblock.host SET seen = at, notes = notes + num_nonnulls(new_note), note = coalesce(new_note, note)
    WHERE job_id = job_key AND name = host_name;
    IF NOT FOUND THEN
        INSERT INTO joblock.host (job_id, name, seen, notes, note) VALUES (job_key, host_name, at, num_nonnulls(new_note), new_note);
        DELETE FROM joblock.host WHERE job_id = job_key
        AND name = ANY (ARRAY(SELECT name FROM joblock.host WHERE job_id = job_key ORDER BY seen DESC OFFSET 100));
    END IF;
END $$;

-- era has what the last look at the server found. A promotion or a recovery from a
-- backup begins a new timeline, and a restart does not. A restore from a dump puts the
-- row into a new table, in a new transaction.
CREATE TABLE joblock.era (
    single         boolean PRIMARY KEY DEFAULT true CHECK (single),
    origin         text, -- the table and the transaction that the row was written in
    timeline       text,
    synchronous    boolean, -- commits waited for a standby
    complete_since timestamptz
);
INSERT INTO joblock.era DEFAULT VALUES;

-- complete_since returns the last time at which the server may have lost what it had
-- confirmed, or null. It runs with its owner's rights, so that a monitor may call it.
CREATE FUNCTION joblock.complete_since() RETURNS timestamptz LANGUAGE plpgsql
SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    seen record;
    now_timeline text;
    now_synchronous boolean := current_setting('synchronous_standby_names') <> '';
    since timestamptz;
BEGIN
    SELECT *, origin <> concat(tableoid, ':', xmin) AS restored INTO seen FROM joblock.era;
    since := seen.complete_since;
    BEGIN
        now_timeline := left(pg_walfile_name(pg_current_wal_lsn()), 8);
    EXCEPTION WHEN feature_not_supported OR insufficient_privilege OR object_not_in_prerequisite_state OR undefined_function OR internal_error THEN
        now_timeline := seen.timeline; -- as on Aurora
    END;
    IF seen.restored THEN
        since := clock_timestamp();
    ELSIF (now_timeline, now_synchronous) IS NOT DISTINCT FROM (seen.timeline, seen.synchronous) THEN
        RETURN since;
    ELSIF now_timeline <> seen.timeline AND NOT seen.synchronous THEN
        since := clock_timestamp();
        BEGIN -- The timeline began before its checkpoints, whose times are in whole seconds.
            since := least(since, (SELECT checkpoint_time + interval '1 second' FROM pg_control_checkpoint()
                                   WHERE lpad(upper(to_hex(timeline_id)), 8, '0') = now_timeline));
        EXCEPTION WHEN feature_not_supported OR insufficient_privilege THEN
            NULL;
        END;
    END IF;
    UPDATE joblock.era SET origin = concat(tableoid, ':', pg_current_xact_id()::xid),
        timeline = now_timeline, synchronous = now_synchronous, complete_since = since
    WHERE origin IS NOT DISTINCT FROM seen.origin; -- or another session was first
    RETURN (SELECT complete_since FROM joblock.era);
END $$;
SELECT joblock.complete_since();

-- save makes one change if the job has the old revision and the server has forgotten
-- nothing since, and returns the job as it then stands. Its record is left out after a
-- change. A run without a document is dropped.
CREATE FUNCTION joblock.save(
    job_name text, old_revision text, new_change text, new_record jsonb, tokens bigint[], documents jsonb[], step jsonb,
    clear_notes boolean, host_name text, at timestamptz, new_note jsonb, signal text, old_since timestamptz,
    OUT now_since timestamptz, OUT now_revision text, OUT now_record jsonb, OUT watched boolean, OUT schema_version integer
) LANGUAGE plpgsql AS $$
DECLARE
    job_key integer;
BEGIN
    watched := false;
    SELECT version INTO schema_version FROM joblock.version;
    now_since := joblock.complete_since();
    IF schema_version <> 2 THEN
        RETURN;
    ELSIF now_since IS DISTINCT FROM old_since THEN
        NULL; -- a conflict
    ELSIF old_revision = '' THEN
        INSERT INTO joblock.job (name, change, record) VALUES (job_name, new_change, new_record)
        ON CONFLICT DO NOTHING RETURNING id INTO job_key;
    ELSE
        UPDATE joblock.job SET change = new_change, record = new_record, wakes = wakes + num_nonnulls(signal)
        WHERE name = job_name AND joblock.revision(change, record) = old_revision RETURNING id INTO job_key;
    END IF;
    IF job_key IS NULL THEN
        SELECT joblock.revision(change, record), record INTO now_revision, now_record FROM joblock.job WHERE name = job_name;
        RETURN;
    END IF;

    now_revision := joblock.revision(new_change, new_record);
    FOR i IN 1 .. coalesce(cardinality(tokens), 0) LOOP
        IF documents[i] IS NULL THEN
            DELETE FROM joblock.run WHERE job_id = job_key AND token = tokens[i];
        ELSE
            INSERT INTO joblock.run (job_id, token, document) VALUES (job_key, tokens[i], documents[i])
            ON CONFLICT (job_id, token) DO UPDATE SET document = excluded.document;
        END IF;
    END LOOP;
    IF step IS NOT NULL THEN
        INSERT INTO joblock.audit (job_id, document) VALUES (job_key, step);
    END IF;
    IF clear_notes THEN
        UPDATE joblock.host SET notes = 0, note = NULL WHERE job_id = job_key;
    END IF;
    IF host_name <> '' THEN
        PERFORM joblock.visit(job_key, host_name, at, new_note);
    END IF;
    -- NOTIFY makes the commits of a whole server take turns, so it is sent only if a
    -- store has said that it listens for the job; see watch.go.
    IF signal IS NOT NULL AND NOT pg_try_advisory_xact_lock(1785488235, -1 - job_key % 64) THEN
        watched := true;
        PERFORM pg_notify('joblock', replace(signal, new_change, now_revision));
    END IF;
END $$;

GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA joblock TO PUBLIC; -- all but complete_since run with the caller's rights
