-- A plan runs as a chain of attempts, each continuing the last. `attempt_id` is the newest.
CREATE TABLE plans (
    id TEXT PRIMARY KEY,
    session_id TEXT NOT NULL REFERENCES sessions ON DELETE CASCADE,
    schedule_id TEXT REFERENCES schedules ON DELETE SET NULL,
    attempt_id TEXT NOT NULL UNIQUE,
    state TEXT NOT NULL CHECK (state IN ('running', 'succeeded', 'failed', 'cancelled', 'interrupted')),
    resumable INTEGER NOT NULL DEFAULT 0 CHECK (state NOT IN ('running', 'succeeded') OR NOT resumable),
    step INTEGER NOT NULL DEFAULT 0,
    checking INTEGER NOT NULL,
    verification_runs INTEGER NOT NULL DEFAULT 0,
    runtime_micros INTEGER NOT NULL DEFAULT 0,
    ticked_at INTEGER NOT NULL,
    created_at INTEGER NOT NULL,
    -- The cursor of the event that first cancelled it.
    revoked_at INTEGER CHECK ((revoked_at IS NOT NULL) = (state = 'cancelled')),
    -- The snapshot that it succeeded on.
    verified TEXT CHECK ((verified IS NOT NULL) = (state = 'succeeded')),
    retirement TEXT CHECK (retirement IS NULL OR state = 'cancelled' AND NOT resumable),
    error TEXT,
    limits TEXT NOT NULL,
    findings TEXT NOT NULL,
    spec TEXT NOT NULL
) STRICT;
CREATE INDEX plans_by_session ON plans (session_id);
CREATE INDEX plans_running ON plans (state) WHERE state = 'running';
CREATE INDEX plans_by_schedule ON plans (schedule_id, state) WHERE schedule_id IS NOT NULL;
CREATE UNIQUE INDEX plans_never_overlap ON plans (schedule_id) WHERE state = 'running';
CREATE INDEX attempts_by_plan ON attempts (plan_id) WHERE plan_id IS NOT NULL;

-- The folder as a plan found it. Apart from `plans`, whose rows are rewritten every second.
CREATE TABLE plan_baselines (
    plan_id TEXT PRIMARY KEY REFERENCES plans ON DELETE CASCADE,
    coverage TEXT NOT NULL,
    baseline TEXT NOT NULL
) STRICT;

-- The most that each of a plan's requests can cost. It counts until the real usage is known.
CREATE TABLE request_bounds (
    admission_id TEXT PRIMARY KEY REFERENCES admissions ON DELETE CASCADE,
    plan_id TEXT NOT NULL,
    by_child INTEGER NOT NULL,
    tokens INTEGER NOT NULL,
    cost_usd REAL
) STRICT;
CREATE INDEX request_bounds_by_plan ON request_bounds (plan_id);

-- A row is committed before its check starts.
CREATE TABLE check_receipts (
    id INTEGER PRIMARY KEY AUTOINCREMENT,
    plan_id TEXT NOT NULL REFERENCES plans ON DELETE CASCADE,
    run INTEGER NOT NULL,
    key TEXT NOT NULL,
    snapshot TEXT NOT NULL,
    at INTEGER NOT NULL,
    milliseconds INTEGER NOT NULL DEFAULT 0,
    ending TEXT,
    -- The snapshot at the end of its run, if only what checks created sets that apart from `snapshot`.
    holds_for TEXT CHECK (holds_for IS NULL OR ending IS NOT NULL),
    output TEXT,
    disturbed TEXT NOT NULL DEFAULT '[]',
    tail TEXT NOT NULL DEFAULT '',
    command TEXT NOT NULL,
    UNIQUE (plan_id, run, key)
) STRICT;
CREATE INDEX check_receipts_open ON check_receipts (plan_id) WHERE ending IS NULL;

-- The files that checks created, as a check last left them.
CREATE TABLE check_outputs (
    folder TEXT NOT NULL,
    path BLOB NOT NULL,
    entry TEXT NOT NULL,
    PRIMARY KEY (folder, path)
) STRICT, WITHOUT ROWID;

CREATE TABLE schedules (
    id TEXT PRIMARY KEY,
    name TEXT NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('active', 'paused')),
    next_at INTEGER CHECK (next_at IS NULL OR state = 'active'),
    terms TEXT NOT NULL,
    variables TEXT NOT NULL
) STRICT;
CREATE INDEX schedules_due ON schedules (next_at) WHERE next_at IS NOT NULL;

-- A row is committed before its run starts.
CREATE TABLE occurrences (
    schedule_id TEXT NOT NULL REFERENCES schedules ON DELETE CASCADE,
    due_at INTEGER NOT NULL,
    state TEXT NOT NULL CHECK (state IN ('skipped', 'starting', 'running', 'succeeded', 'failed', 'cancelled', 'interrupted')),
    plan_id TEXT UNIQUE REFERENCES plans ON DELETE SET NULL,
    note TEXT,
    PRIMARY KEY (schedule_id, due_at)
) STRICT, WITHOUT ROWID;
CREATE UNIQUE INDEX occurrences_starting ON occurrences (schedule_id) WHERE state = 'starting';

-- The history of a schedule outlives the sessions of its runs.
CREATE TRIGGER occurrences_follow_plans AFTER UPDATE OF state ON plans BEGIN
    UPDATE occurrences SET state = new.state WHERE plan_id = new.id;
END;
