CREATE TABLE agent_conversations (
    id        text COLLATE "C" PRIMARY KEY,
    tenant    text COLLATE "C" NOT NULL,
    version   bigint NOT NULL,
    state     text NOT NULL,
    -- The turn that is running or needs a worker, and when it became the current one.
    turn      bigint,
    queued_at timestamptz,
    waiting   boolean NOT NULL DEFAULT false,
    -- The lease of the session that was last taken to run a turn, until that gives it up.
    claim     bigint
);
-- An idle conversation is in none of these, so any number of them slow nothing down.
CREATE INDEX agent_conversations_queued ON agent_conversations (tenant, queued_at) WHERE turn IS NOT NULL;
CREATE INDEX agent_conversations_claimed ON agent_conversations (tenant) WHERE claim IS NOT NULL;
CREATE INDEX agent_conversations_waiting ON agent_conversations (tenant) WHERE waiting;

-- Sessions that are paused already. The service reads their pending calls from the log.
INSERT INTO agent_conversations (id, tenant, version, state, waiting)
SELECT id, owner, 1, '', true FROM agent_sessions
JOIN agent_records ON session = id AND seq = records - 1
WHERE line LIKE '%"kind":"call_deferred"%';
-- This blocks writes to the sessions until the commit, so it comes after the scan and checks no row.
ALTER TABLE agent_conversations
ADD FOREIGN KEY (id) REFERENCES agent_sessions ON DELETE CASCADE NOT VALID;

-- The secret name of the channel on which copies signal each other.
CREATE TABLE agent_channel AS SELECT 'agent_' || replace(gen_random_uuid()::text, '-', '') AS name;

-- Takes the lease of the conversation `wanted`, or without one, of the tenant's that has waited
-- longest. Returns its id, or null. Each statement here sees all that was committed before it.
CREATE FUNCTION agent_claim(of_tenant text, wanted text, token bigint, seconds float8, most bigint)
RETURNS text LANGUAGE plpgsql AS $function$
DECLARE
    taken text;
BEGIN
    -- Claims for one tenant take turns, so that two cannot both take its last place.
    PERFORM pg_advisory_xact_lock('agent_conversations'::regclass::integer, hashtext(of_tenant));
    IF most <= (
        SELECT count(*) FROM agent_conversations c
        WHERE c.tenant = of_tenant AND c.claim IS NOT NULL AND (
            SELECT s.lease = c.claim AND s.lease_until > clock_timestamp()
            FROM agent_sessions s WHERE s.id = c.id
        )
    ) THEN
        RETURN NULL;
    END IF;

    IF wanted IS NULL THEN
        SELECT c.id INTO taken FROM agent_conversations c, LATERAL (
            SELECT FROM agent_sessions s
            WHERE s.id = c.id AND (s.lease IS NULL OR s.lease_until < clock_timestamp())
            FOR NO KEY UPDATE SKIP LOCKED
        ) AS free
        WHERE c.tenant = of_tenant AND c.turn IS NOT NULL
        ORDER BY c.queued_at LIMIT 1;
    ELSE
        SELECT s.id INTO taken FROM agent_sessions s
        WHERE s.id = wanted AND (s.lease IS NULL OR s.lease_until < clock_timestamp())
        FOR NO KEY UPDATE SKIP LOCKED;
    END IF;

    IF taken IS NOT NULL THEN
        UPDATE agent_sessions
        SET lease = token, lease_until = clock_timestamp() + make_interval(secs => seconds)
        WHERE id = taken;
        INSERT INTO agent_conversations (id, tenant, version, state, claim)
        VALUES (taken, of_tenant, 0, '', token) ON CONFLICT (id) DO UPDATE SET claim = token;
    END IF;
    RETURN taken;
END $function$;

-- Tries the tenants after `last_tenant` in order of name, which also keeps their locks from
-- forming a cycle. It steps from one to the next in the index, however many turns each has queued.
CREATE FUNCTION agent_claim_next(last_tenant text, token bigint, seconds float8, most bigint)
RETURNS TABLE (claimed_tenant text, claimed_id text) LANGUAGE plpgsql AS $function$
BEGIN
    IF last_tenant IS NULL THEN
        SELECT min(tenant) INTO claimed_tenant FROM agent_conversations WHERE turn IS NOT NULL;
    ELSE
        SELECT min(tenant) INTO claimed_tenant FROM agent_conversations
        WHERE turn IS NOT NULL AND tenant > last_tenant;
    END IF;
    WHILE claimed_tenant IS NOT NULL LOOP
        claimed_id := agent_claim(claimed_tenant, NULL, token, seconds, most);
        IF claimed_id IS NOT NULL THEN
            RETURN NEXT;
            RETURN;
        END IF;
        SELECT min(tenant) INTO claimed_tenant FROM agent_conversations
        WHERE turn IS NOT NULL AND tenant > claimed_tenant;
    END LOOP;
END $function$;
