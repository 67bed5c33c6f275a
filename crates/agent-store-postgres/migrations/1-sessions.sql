CREATE TABLE agent_sessions (
    id          text COLLATE "C" PRIMARY KEY,
    owner       text NOT NULL,
    header      text NOT NULL,
    records     bigint NOT NULL DEFAULT 0,
    updated_ms  bigint NOT NULL,
    -- A number that only the holder knows, or null if there is no holder.
    lease       bigint,
    lease_until timestamptz NOT NULL
);
CREATE INDEX agent_sessions_by_owner ON agent_sessions (owner, updated_ms, id);
CREATE INDEX agent_sessions_by_time ON agent_sessions (updated_ms, id);

CREATE TABLE agent_records (
    session text COLLATE "C" NOT NULL REFERENCES agent_sessions ON DELETE CASCADE,
    seq     bigint NOT NULL,
    -- Not jsonb, which would reorder keys and refuse \u0000.
    line    text NOT NULL,
    PRIMARY KEY (session, seq)
);
