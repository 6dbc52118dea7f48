SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;
CREATE FUNCTION public.planstore_event_horizon(counter regclass) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    drawn bigint := coalesce(pg_sequence_last_value(counter), 0);
BEGIN
    RETURN drawn - (
        SELECT coalesce(max(behind), 0)
        FROM pg_locks, LATERAL (SELECT (drawn - CAST(objid AS bigint)) & 4294967295) AS _ (behind)
        WHERE locktype = 'advisory' AND classid = counter AND objsubid = 2
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
            AND pid IS DISTINCT FROM pg_backend_pid()
            AND behind < 2147483648
    );
END $$;
CREATE FUNCTION public.planstore_next_event_id(counter regclass) RETURNS bigint
    LANGUAGE plpgsql
    AS $$
DECLARE
    flag text := 'planstore.has_logged_' || CAST(counter AS oid);
BEGIN
    IF current_setting(flag, true) IS DISTINCT FROM 'yes' THEN
        PERFORM pg_advisory_xact_lock_shared(
            CAST(CAST(counter AS oid) AS integer),
            CAST(CAST(coalesce(pg_sequence_last_value(counter), 0) AS bit(32)) AS integer)
        );
        PERFORM set_config(flag, 'yes', true);
    END IF;
    RETURN nextval(counter);
END $$;
SET default_tablespace = '';
SET default_table_access_method = heap;
CREATE TABLE public.planstore_agent_processes (
    pk bigint NOT NULL,
    claim_pk bigint NOT NULL,
    machine text NOT NULL,
    pid bigint NOT NULL,
    pid_start_time text NOT NULL
);
CREATE SEQUENCE public.planstore_agent_processes_pk_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.planstore_agent_processes_pk_seq OWNED BY public.planstore_agent_processes.pk;
CREATE TABLE public.planstore_alembic_version (
    version_num character varying(32) NOT NULL
);
CREATE TABLE public.planstore_budgets (
    pk bigint NOT NULL,
    project_id text NOT NULL,
    provider text,
    plan_id text,
    period character varying(32),
    nano_usd bigint,
    tokens bigint,
    counted_from timestamp with time zone,
    spent_nano_usd bigint NOT NULL,
    spent_tokens bigint NOT NULL,
    CONSTRAINT ck_planstore_budgets_period CHECK (((period)::text = ANY ((ARRAY['day'::character varying, 'month'::character varying])::text[])))
);
CREATE SEQUENCE public.planstore_budgets_pk_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.planstore_budgets_pk_seq OWNED BY public.planstore_budgets.pk;
CREATE TABLE public.planstore_claims (
    pk bigint NOT NULL,
    token text NOT NULL,
    task_pk bigint NOT NULL,
    attempt bigint NOT NULL,
    worker_id text NOT NULL,
    session_id text NOT NULL,
    claimed_at timestamp with time zone NOT NULL,
    ended_at timestamp with time zone,
    outcome character varying(32),
    reason text,
    reserved_nano_usd bigint DEFAULT 0 NOT NULL,
    reserved_tokens bigint DEFAULT 0 NOT NULL,
    reserved_in text,
    deadline timestamp with time zone,
    evidence text,
    retry_policy text,
    CONSTRAINT ck_planstore_claims_ended_with_outcome CHECK (((ended_at IS NULL) = (outcome IS NULL)))
);
CREATE SEQUENCE public.planstore_claims_pk_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.planstore_claims_pk_seq OWNED BY public.planstore_claims.pk;
CREATE TABLE public.planstore_dependencies (
    task_pk bigint NOT NULL,
    depends_on_pk bigint NOT NULL,
    spawned boolean NOT NULL,
    CONSTRAINT ck_planstore_dependencies_not_itself CHECK ((task_pk <> depends_on_pk))
);
CREATE TABLE public.planstore_events (
    id bigint NOT NULL,
    project_id text,
    plan_id text,
    task_id text,
    kind text NOT NULL,
    stream text,
    actor text,
    occurred_at timestamp with time zone NOT NULL,
    payload text
);
CREATE SEQUENCE public.planstore_events_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.planstore_events_id_seq OWNED BY public.planstore_events.id;
CREATE TABLE public.planstore_forks (
    pk bigint NOT NULL,
    run_pk bigint NOT NULL,
    fork_id text NOT NULL,
    epoch bigint NOT NULL,
    parent_execution_id text NOT NULL,
    status character varying(32) NOT NULL,
    suspended_at timestamp with time zone NOT NULL,
    stack text,
    data text,
    CONSTRAINT ck_planstore_forks_status CHECK (((status)::text = ANY ((ARRAY['suspended'::character varying, 'resumed'::character varying, 'aborted'::character varying])::text[])))
);
CREATE SEQUENCE public.planstore_forks_pk_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.planstore_forks_pk_seq OWNED BY public.planstore_forks.pk;
CREATE TABLE public.planstore_messages (
    id bigint NOT NULL,
    task_pk bigint NOT NULL,
    worker_id text,
    role text NOT NULL,
    occurred_at timestamp with time zone NOT NULL,
    content text
);
CREATE SEQUENCE public.planstore_messages_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.planstore_messages_id_seq OWNED BY public.planstore_messages.id;
CREATE TABLE public.planstore_plans (
    id text NOT NULL,
    project_id text NOT NULL,
    slug text NOT NULL,
    title text NOT NULL,
    status character varying(32) NOT NULL,
    number bigint NOT NULL,
    tags text,
    created_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone NOT NULL,
    last_session_at timestamp with time zone,
    source_markdown text,
    pruning boolean DEFAULT false NOT NULL,
    source_path text,
    source_style text,
    source_tag text,
    CONSTRAINT ck_planstore_plans_status CHECK (((status)::text = ANY ((ARRAY['draft'::character varying, 'active'::character varying, 'paused'::character varying, 'done'::character varying, 'failed_partial'::character varying, 'archived'::character varying, 'abandoned'::character varying])::text[])))
);
CREATE TABLE public.planstore_project_config (
    project_id text NOT NULL,
    key text NOT NULL,
    value text,
    updated_at timestamp with time zone NOT NULL
);
CREATE TABLE public.planstore_project_identifiers (
    pk bigint NOT NULL,
    project_id text NOT NULL,
    kind text NOT NULL,
    value text NOT NULL,
    added_at timestamp with time zone NOT NULL
);
CREATE SEQUENCE public.planstore_project_identifiers_pk_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.planstore_project_identifiers_pk_seq OWNED BY public.planstore_project_identifiers.pk;
CREATE TABLE public.planstore_projects (
    id text NOT NULL,
    name text NOT NULL,
    created_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone NOT NULL,
    last_seen_at timestamp with time zone
);
CREATE TABLE public.planstore_provider_limits (
    provider text NOT NULL,
    max_claims bigint NOT NULL
);
CREATE TABLE public.planstore_provider_pauses (
    provider text NOT NULL,
    until timestamp with time zone NOT NULL
);
CREATE TABLE public.planstore_questions (
    pk bigint NOT NULL,
    task_pk bigint NOT NULL,
    attempt bigint NOT NULL,
    asked_at timestamp with time zone NOT NULL,
    answered_at timestamp with time zone,
    text text NOT NULL,
    answer text
);
CREATE SEQUENCE public.planstore_questions_pk_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.planstore_questions_pk_seq OWNED BY public.planstore_questions.pk;
CREATE TABLE public.planstore_runs (
    pk bigint NOT NULL,
    id text NOT NULL,
    task_pk bigint NOT NULL,
    status character varying(32) NOT NULL,
    first_attempt bigint NOT NULL,
    last_attempt bigint,
    current_step_id text,
    rewind_to text,
    max_cost_nano_usd bigint,
    outcome text,
    finished_by_holder boolean NOT NULL,
    compacted boolean NOT NULL,
    created_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone NOT NULL,
    finished_at timestamp with time zone,
    input text,
    prefixes text,
    receipt text,
    CONSTRAINT ck_planstore_runs_finished_with_time CHECK ((((status)::text = 'finished'::text) = (finished_at IS NOT NULL))),
    CONSTRAINT ck_planstore_runs_status CHECK (((status)::text = ANY ((ARRAY['running'::character varying, 'suspended'::character varying, 'waiting'::character varying, 'queued'::character varying, 'finished'::character varying])::text[])))
);
CREATE SEQUENCE public.planstore_runs_pk_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.planstore_runs_pk_seq OWNED BY public.planstore_runs.pk;
CREATE TABLE public.planstore_sessions (
    id text NOT NULL,
    role text NOT NULL,
    pid bigint,
    pid_start_time text,
    host text,
    started_at timestamp with time zone NOT NULL,
    last_heartbeat timestamp with time zone NOT NULL,
    ended_at timestamp with time zone
);
CREATE TABLE public.planstore_spend (
    id bigint NOT NULL,
    project_id text NOT NULL,
    plan_id text,
    task_id text,
    claim_pk bigint,
    worker_id text,
    provider text NOT NULL,
    model text,
    cost_nano_usd bigint,
    input_tokens bigint NOT NULL,
    output_tokens bigint NOT NULL,
    cached_tokens bigint NOT NULL,
    key text,
    occurred_at timestamp with time zone NOT NULL,
    run_pk bigint,
    cache_write_tokens bigint DEFAULT 0 NOT NULL,
    reasoning_tokens bigint DEFAULT 0 NOT NULL,
    estimated boolean DEFAULT false NOT NULL,
    CONSTRAINT ck_planstore_spend_cost_not_negative CHECK ((cost_nano_usd >= 0))
);
CREATE SEQUENCE public.planstore_spend_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.planstore_spend_id_seq OWNED BY public.planstore_spend.id;
CREATE TABLE public.planstore_step_executions (
    pk bigint NOT NULL,
    run_pk bigint NOT NULL,
    id text NOT NULL,
    step_id text NOT NULL,
    status character varying(32) NOT NULL,
    rewound boolean NOT NULL,
    executable_id text,
    input_message_id text,
    digest text,
    started_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone NOT NULL,
    base_checkpoint text,
    head_checkpoint text,
    output text,
    telemetry text,
    stack text,
    CONSTRAINT ck_planstore_step_executions_status CHECK (((status)::text = ANY ((ARRAY['running'::character varying, 'suspended'::character varying, 'interrupted'::character varying, 'completed'::character varying, 'failed'::character varying])::text[])))
);
CREATE SEQUENCE public.planstore_step_executions_pk_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.planstore_step_executions_pk_seq OWNED BY public.planstore_step_executions.pk;
CREATE TABLE public.planstore_tasks (
    pk bigint NOT NULL,
    plan_id text NOT NULL,
    id text NOT NULL,
    status character varying(32) NOT NULL,
    priority bigint NOT NULL,
    parallel_group bigint,
    sequence_ordinal bigint,
    parent_task_id text,
    origin character varying(32) NOT NULL,
    requires_approval boolean NOT NULL,
    approved_at timestamp with time zone,
    attempts bigint NOT NULL,
    retry_count bigint NOT NULL,
    reclaim_count bigint NOT NULL,
    created_at timestamp with time zone NOT NULL,
    updated_at timestamp with time zone NOT NULL,
    project_id text NOT NULL,
    unmet_dependencies bigint NOT NULL,
    level bigint NOT NULL,
    sort_ordinal bigint NOT NULL,
    claimed_by_session text,
    claimed_by_worker_id text,
    resources text,
    description text NOT NULL,
    reason text,
    acceptance text,
    input text,
    evidence text,
    has_runs boolean DEFAULT false NOT NULL,
    not_before timestamp with time zone,
    listing character varying(32) DEFAULT 'listed'::character varying NOT NULL,
    is_prerequisite boolean DEFAULT false NOT NULL,
    failed_ancestor text,
    last_listed text,
    milestone boolean DEFAULT false NOT NULL,
    ticked_early boolean DEFAULT false NOT NULL,
    routing text DEFAULT ''::text NOT NULL,
    start_after timestamp with time zone,
    time_limit bigint,
    started_at timestamp with time zone,
    finished_at timestamp with time zone,
    awaited_start timestamp with time zone,
    excluded_providers text,
    requires text,
    providers text,
    different_from text,
    labels text,
    send_back_count bigint DEFAULT 0 NOT NULL,
    attempts_before_reopening bigint,
    reviewer_providers text,
    unapplied_changes text,
    CONSTRAINT ck_planstore_tasks_status CHECK (((status)::text = ANY ((ARRAY['pending'::character varying, 'ready'::character varying, 'ready_pending_approval'::character varying, 'running'::character varying, 'blocked'::character varying, 'done'::character varying, 'failed'::character varying, 'skipped'::character varying, 'decomposed'::character varying, 'cancelled'::character varying])::text[])))
);
CREATE SEQUENCE public.planstore_tasks_pk_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.planstore_tasks_pk_seq OWNED BY public.planstore_tasks.pk;
CREATE TABLE public.planstore_transcripts (
    pk bigint NOT NULL,
    run_pk bigint NOT NULL,
    vendor text NOT NULL,
    conversation_id text NOT NULL,
    scope text NOT NULL,
    subpath text NOT NULL,
    attempt bigint NOT NULL,
    leaf_id text,
    has_messages boolean NOT NULL,
    batch_digest text,
    updated_at timestamp with time zone NOT NULL
);
CREATE SEQUENCE public.planstore_transcripts_pk_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.planstore_transcripts_pk_seq OWNED BY public.planstore_transcripts.pk;
CREATE TABLE public.planstore_usage_reports (
    pk bigint NOT NULL,
    task_pk bigint NOT NULL,
    key text NOT NULL,
    attempt bigint NOT NULL,
    conversation_id text NOT NULL,
    kind character varying(32) NOT NULL,
    status character varying(32) NOT NULL,
    usages text
);
CREATE SEQUENCE public.planstore_usage_reports_pk_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.planstore_usage_reports_pk_seq OWNED BY public.planstore_usage_reports.pk;
CREATE TABLE public.planstore_wire_frames (
    pk bigint NOT NULL,
    run_pk bigint NOT NULL,
    message_id text NOT NULL,
    parent_id text,
    vendor text NOT NULL,
    prefix_digest text,
    digest text,
    tombstones text,
    canonical text,
    raw bytea
);
CREATE SEQUENCE public.planstore_wire_frames_pk_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;
ALTER SEQUENCE public.planstore_wire_frames_pk_seq OWNED BY public.planstore_wire_frames.pk;
CREATE TABLE public.planstore_workers (
    id text NOT NULL,
    session_id text NOT NULL,
    provider text NOT NULL,
    model text,
    native_fanout boolean NOT NULL,
    pid bigint,
    pid_start_time text,
    assigned_task_pk bigint,
    stale_after bigint NOT NULL,
    started_at timestamp with time zone NOT NULL,
    last_heartbeat timestamp with time zone NOT NULL,
    ended_at timestamp with time zone,
    crashed boolean NOT NULL,
    capabilities text,
    machine text
);
ALTER TABLE ONLY public.planstore_agent_processes ALTER COLUMN pk SET DEFAULT nextval('public.planstore_agent_processes_pk_seq'::regclass);
ALTER TABLE ONLY public.planstore_budgets ALTER COLUMN pk SET DEFAULT nextval('public.planstore_budgets_pk_seq'::regclass);
ALTER TABLE ONLY public.planstore_claims ALTER COLUMN pk SET DEFAULT nextval('public.planstore_claims_pk_seq'::regclass);
ALTER TABLE ONLY public.planstore_events ALTER COLUMN id SET DEFAULT public.planstore_next_event_id('public.planstore_events_id_seq'::regclass);
ALTER TABLE ONLY public.planstore_forks ALTER COLUMN pk SET DEFAULT nextval('public.planstore_forks_pk_seq'::regclass);
ALTER TABLE ONLY public.planstore_messages ALTER COLUMN id SET DEFAULT nextval('public.planstore_messages_id_seq'::regclass);
ALTER TABLE ONLY public.planstore_project_identifiers ALTER COLUMN pk SET DEFAULT nextval('public.planstore_project_identifiers_pk_seq'::regclass);
ALTER TABLE ONLY public.planstore_questions ALTER COLUMN pk SET DEFAULT nextval('public.planstore_questions_pk_seq'::regclass);
ALTER TABLE ONLY public.planstore_runs ALTER COLUMN pk SET DEFAULT nextval('public.planstore_runs_pk_seq'::regclass);
ALTER TABLE ONLY public.planstore_spend ALTER COLUMN id SET DEFAULT nextval('public.planstore_spend_id_seq'::regclass);
ALTER TABLE ONLY public.planstore_step_executions ALTER COLUMN pk SET DEFAULT nextval('public.planstore_step_executions_pk_seq'::regclass);
ALTER TABLE ONLY public.planstore_tasks ALTER COLUMN pk SET DEFAULT nextval('public.planstore_tasks_pk_seq'::regclass);
ALTER TABLE ONLY public.planstore_transcripts ALTER COLUMN pk SET DEFAULT nextval('public.planstore_transcripts_pk_seq'::regclass);
ALTER TABLE ONLY public.planstore_usage_reports ALTER COLUMN pk SET DEFAULT nextval('public.planstore_usage_reports_pk_seq'::regclass);
ALTER TABLE ONLY public.planstore_wire_frames ALTER COLUMN pk SET DEFAULT nextval('public.planstore_wire_frames_pk_seq'::regclass);
INSERT INTO public.planstore_agent_processes VALUES (1, 1, 'box', 4242, '1.50');
INSERT INTO public.planstore_alembic_version VALUES ('0010');
INSERT INTO public.planstore_budgets VALUES (1, 'id-1', NULL, NULL, 'month', 10000000000, NULL, '2030-01-01 14:00:00+14', 750, 17);
INSERT INTO public.planstore_claims VALUES (1, '0663ce697f2a88e06221174f03577b13b21f98f260a560', 1, 1, 'id-4', 'id-3', '2030-01-01 14:00:00+14', NULL, NULL, NULL, 999999250, 0, 'id-1', '2061-09-09 15:46:40+14', NULL, NULL);
INSERT INTO public.planstore_claims VALUES (3, '0663ce6983e80756826255f6f2ced50f4c1a4e325c4cea', 12, 1, 'id-4', 'id-3', '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'spawned', NULL, 0, 0, NULL, NULL, NULL, NULL);
INSERT INTO public.planstore_claims VALUES (2, '0663ce6983e7d6fb43d5c1088e2c8c4dd235e0b0f1622d', 10, 1, 'id-4', 'id-3', '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'failed', 'red', 0, 0, NULL, NULL, NULL, NULL);
INSERT INTO public.planstore_claims VALUES (4, '0663ce6983e8165ec54fe3ecaac1e051d2e657c49bfe99', 13, 1, 'id-4', 'id-3', '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'blocked', 'Which?', 0, 0, NULL, NULL, NULL, NULL);
INSERT INTO public.planstore_claims VALUES (5, '0663ce6983e8218f49081bf05e943a121474406198e9d0', 14, 1, 'id-4', 'id-3', '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'decomposed', NULL, 0, 0, NULL, NULL, NULL, NULL);
INSERT INTO public.planstore_claims VALUES (6, '0663ce6985b13f3a8c87f7dc31ae9eec5a1bb9bc5c4978', 15, 1, 'id-4', 'id-3', '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'completed', NULL, 0, 0, NULL, NULL, NULL, NULL);
INSERT INTO public.planstore_claims VALUES (7, '0663ce6986cc3a2714f8d2ece0c21db89b74a1b8a533c8', 16, 1, 'id-11', 'id-3', '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'completed', NULL, 0, 0, NULL, NULL, '{"draft":1}', NULL);
INSERT INTO public.planstore_claims VALUES (8, '0663ce69873f8c15f30013d14af2818312f0bfd6981429', 17, 1, 'id-12', 'id-3', '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'sent_back', 'sent back ''write'': Too long', 0, 0, NULL, NULL, NULL, NULL);
INSERT INTO public.planstore_claims VALUES (9, '0663ce69883d4856a339f43930e02197993a5e409d26e3', 16, 2, 'id-11', 'id-3', '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'blocked', 'How long?', 0, 0, NULL, NULL, NULL, NULL);
INSERT INTO public.planstore_claims VALUES (10, '0663ce6988aa9a37f706f91cf3ff9dc292636ddf48bec5', 16, 3, 'id-11', 'id-3', '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'blocked', 'Which page?', 0, 0, NULL, NULL, NULL, NULL);
INSERT INTO public.planstore_dependencies VALUES (2, 1, false);
INSERT INTO public.planstore_dependencies VALUES (5, 4, false);
INSERT INTO public.planstore_dependencies VALUES (8, 5, false);
INSERT INTO public.planstore_dependencies VALUES (9, 3, false);
INSERT INTO public.planstore_dependencies VALUES (11, 10, false);
INSERT INTO public.planstore_dependencies VALUES (12, 11, true);
INSERT INTO public.planstore_dependencies VALUES (17, 16, false);
INSERT INTO public.planstore_dependencies VALUES (18, 17, false);
INSERT INTO public.planstore_events VALUES (1, 'id-1', 'id-2', NULL, 'plan.created', 'orch', NULL, '2030-01-01 14:00:00+14', '{"slug":"ship","status":"active","tasks":2}');
INSERT INTO public.planstore_events VALUES (2, 'id-1', NULL, NULL, 'budget.changed', 'orch', NULL, '2030-01-01 14:00:00+14', '{"provider":null,"period":"month","usd":"10.00","tokens":null}');
INSERT INTO public.planstore_events VALUES (3, NULL, NULL, NULL, 'provider.paused', 'orch', NULL, '2030-01-01 14:00:00+14', '{"provider":"codex","until":"2030-01-01T01:00:00+00:00"}');
INSERT INTO public.planstore_events VALUES (4, NULL, NULL, NULL, 'provider.limited', 'orch', NULL, '2030-01-01 14:00:00+14', '{"provider":"claude","limit":8}');
INSERT INTO public.planstore_events VALUES (5, NULL, NULL, NULL, 'worker.started', 'service', 'id-3', '2030-01-01 14:00:00+14', '{"worker_id":"id-4","provider":"claude"}');
INSERT INTO public.planstore_events VALUES (6, 'id-1', 'id-2', 'part', 'task.claimed', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{}');
INSERT INTO public.planstore_events VALUES (7, 'id-1', 'id-2', 'part', 'run.started', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{"run_id":"id-5"}');
INSERT INTO public.planstore_events VALUES (8, 'id-1', 'id-2', 'part', 'message.added', 'orch', NULL, '2030-01-01 14:00:00+14', '{"message_id":1,"role":"user"}');
INSERT INTO public.planstore_events VALUES (9, NULL, NULL, NULL, 'provider.paused', 'orch', NULL, '2030-01-01 14:00:00+14', '{"provider":"codex","until":"9000-01-01T00:00:00+00:00"}');
INSERT INTO public.planstore_events VALUES (10, 'id-1', 'id-7', NULL, 'plan.created', 'orch', NULL, '2030-01-01 14:00:00+14', '{"slug":"edited","status":"draft","tasks":5}');
INSERT INTO public.planstore_events VALUES (11, 'id-1', 'id-7', 'appended', 'task.created', 'orch', NULL, '2030-01-01 14:00:00+14', '{}');
INSERT INTO public.planstore_events VALUES (12, 'id-1', 'id-7', 'removed', 'task.cancelled', 'orch', NULL, '2030-01-01 14:00:00+14', '{"from":"pending","to":"cancelled","reason":"the plan was edited"}');
INSERT INTO public.planstore_events VALUES (13, 'id-1', 'id-7', NULL, 'plan.synced', 'orch', NULL, '2030-01-01 14:00:00+14', '{"added":1,"cancelled":1}');
INSERT INTO public.planstore_events VALUES (14, 'id-1', 'id-7', 'follow-up', 'task.created', 'orch', NULL, '2030-01-01 14:00:00+14', '{}');
INSERT INTO public.planstore_events VALUES (15, 'id-1', 'id-7', 'vetoed', 'task.cancelled', 'orch', NULL, '2030-01-01 14:00:00+14', '{"from":"pending","to":"cancelled","reason":"removed from the plan"}');
INSERT INTO public.planstore_events VALUES (16, 'id-1', 'id-8', NULL, 'plan.created', 'orch', NULL, '2030-01-01 14:00:00+14', '{"slug":"worked","status":"draft","tasks":5}');
INSERT INTO public.planstore_events VALUES (17, 'id-1', 'id-8', 'base', 'task.claimed', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{}');
INSERT INTO public.planstore_events VALUES (18, 'id-1', 'id-8', 'spawner', 'task.claimed', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{}');
INSERT INTO public.planstore_events VALUES (19, 'id-1', 'id-8', 'asker', 'task.claimed', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{}');
INSERT INTO public.planstore_events VALUES (20, 'id-1', 'id-8', 'large', 'task.claimed', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{}');
INSERT INTO public.planstore_events VALUES (21, 'id-1', 'id-8', 'spawner', 'run.started', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{"run_id":"id-9"}');
INSERT INTO public.planstore_events VALUES (22, 'id-1', 'id-8', 'spawner', 'task.spawned', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{"tasks":["needed"]}');
INSERT INTO public.planstore_events VALUES (23, 'id-1', 'id-8', 'spawner', 'run.status_changed', 'service', NULL, '2030-01-01 14:00:00+14', '{"run_id":"id-9","from":"running","to":"waiting"}');
INSERT INTO public.planstore_events VALUES (24, 'id-1', 'id-8', 'base', 'task.failed_terminal', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{"reason":"red"}');
INSERT INTO public.planstore_events VALUES (25, 'id-1', 'id-8', 'spawner', 'run.status_changed', 'service', NULL, '2030-01-01 14:00:00+14', '{"run_id":"id-9","from":"waiting","to":"queued"}');
INSERT INTO public.planstore_events VALUES (26, 'id-1', 'id-8', 'asker', 'task.context_requested', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{"reason":"Which?","needs_context":["port"]}');
INSERT INTO public.planstore_events VALUES (27, 'id-1', 'id-8', 'piece', 'task.created', 'orch', 'id-3', '2030-01-01 14:00:00+14', '{}');
INSERT INTO public.planstore_events VALUES (28, 'id-1', 'id-8', 'large', 'task.decomposed', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{"tasks":["piece"]}');
INSERT INTO public.planstore_events VALUES (29, 'id-1', 'id-8', 'piece', 'task.claimed', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{}');
INSERT INTO public.planstore_events VALUES (30, 'id-1', 'id-8', 'piece', 'worker.completed', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{"tests":"green"}');
INSERT INTO public.planstore_events VALUES (31, 'id-1', 'id-10', NULL, 'plan.created', 'orch', NULL, '2030-01-01 14:00:00+14', '{"slug":"steered","status":"draft","tasks":4}');
INSERT INTO public.planstore_events VALUES (32, NULL, NULL, NULL, 'worker.started', 'service', 'id-3', '2030-01-01 14:00:00+14', '{"worker_id":"id-11","provider":"claude"}');
INSERT INTO public.planstore_events VALUES (33, NULL, NULL, NULL, 'worker.started', 'service', 'id-3', '2030-01-01 14:00:00+14', '{"worker_id":"id-12","provider":"gemini"}');
INSERT INTO public.planstore_events VALUES (34, 'id-1', 'id-10', 'write', 'task.claimed', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{}');
INSERT INTO public.planstore_events VALUES (35, 'id-1', 'id-10', 'write', 'worker.completed', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{"draft":1}');
INSERT INTO public.planstore_events VALUES (36, 'id-1', 'id-10', 'review', 'task.claimed', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{}');
INSERT INTO public.planstore_events VALUES (37, 'id-1', 'id-10', 'write', 'message.added', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{"message_id":2,"role":"reviewer"}');
INSERT INTO public.planstore_events VALUES (38, 'id-1', 'id-10', 'write', 'task.reopened', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{"from":"done","to":"pending","reason":"Too long"}');
INSERT INTO public.planstore_events VALUES (39, 'id-1', 'id-10', 'review', 'task.released', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{"reason":"sent back ''write'': Too long","tasks":["write"]}');
INSERT INTO public.planstore_events VALUES (40, 'id-1', 'id-10', 'write', 'task.claimed', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{}');
INSERT INTO public.planstore_events VALUES (41, 'id-1', 'id-10', 'write', 'message.added', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{"message_id":3,"role":"question"}');
INSERT INTO public.planstore_events VALUES (42, 'id-1', 'id-10', 'write', 'task.question', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{"question":"How long?"}');
INSERT INTO public.planstore_events VALUES (43, 'id-1', 'id-10', 'write', 'task.blocked', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{"reason":"How long?"}');
INSERT INTO public.planstore_events VALUES (44, 'id-1', 'id-10', 'write', 'message.added', 'orch', NULL, '2030-01-01 14:00:00+14', '{"message_id":4,"role":"answer"}');
INSERT INTO public.planstore_events VALUES (45, 'id-1', 'id-10', 'write', 'task.answered', 'orch', NULL, '2030-01-01 14:00:00+14', '{"question":"How long?","answer":"A page"}');
INSERT INTO public.planstore_events VALUES (46, 'id-1', 'id-10', 'write', 'task.requeued', 'orch', NULL, '2030-01-01 14:00:00+14', '{"from":"blocked","to":"pending","reason":"its question was answered"}');
INSERT INTO public.planstore_events VALUES (47, 'id-1', 'id-10', 'write', 'task.claimed', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{}');
INSERT INTO public.planstore_events VALUES (48, 'id-1', 'id-10', 'write', 'message.added', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{"message_id":5,"role":"question"}');
INSERT INTO public.planstore_events VALUES (49, 'id-1', 'id-10', 'write', 'task.question', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{"question":"Which page?"}');
INSERT INTO public.planstore_events VALUES (50, 'id-1', 'id-10', 'write', 'task.blocked', 'worker', 'id-3', '2030-01-01 14:00:00+14', '{"reason":"Which page?"}');
INSERT INTO public.planstore_events VALUES (51, 'id-1', 'id-10', 'later', 'task.updated', 'orch', NULL, '2030-01-01 14:00:00+14', '{"description":{"from":"Later","to":"Much later"}}');
INSERT INTO public.planstore_events VALUES (52, NULL, NULL, NULL, 'worker.terminated', 'service', NULL, '2030-01-01 14:00:00+14', '{"worker_id":"id-12","provider":"gemini","reason":"worker_reclaimed"}');
INSERT INTO public.planstore_forks VALUES (1, 1, 'f', 1, 'id-6', 'suspended', '2030-01-01 14:00:00+14', '[]', NULL);
INSERT INTO public.planstore_messages VALUES (1, 1, NULL, 'user', '2030-01-01 14:00:00+14', '"Hello"');
INSERT INTO public.planstore_messages VALUES (2, 16, 'id-12', 'reviewer', '2030-01-01 14:00:00+14', '"Too long"');
INSERT INTO public.planstore_messages VALUES (3, 16, 'id-11', 'question', '2030-01-01 14:00:00+14', '"How long?"');
INSERT INTO public.planstore_messages VALUES (4, 16, NULL, 'answer', '2030-01-01 14:00:00+14', '"A page"');
INSERT INTO public.planstore_messages VALUES (5, 16, 'id-11', 'question', '2030-01-01 14:00:00+14', '"Which page?"');
INSERT INTO public.planstore_plans VALUES ('id-2', 'id-1', 'ship', 'Ship', 'active', 1, '["q"]', '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', NULL, NULL, false, NULL, 'taskmaster', 'master');
INSERT INTO public.planstore_plans VALUES ('id-7', 'id-1', 'edited', 'Edited', 'draft', 2, NULL, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', NULL, NULL, false, NULL, NULL, NULL);
INSERT INTO public.planstore_plans VALUES ('id-8', 'id-1', 'worked', 'Implementation Plan', 'draft', 3, NULL, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', NULL, NULL, false, NULL, NULL, NULL);
INSERT INTO public.planstore_plans VALUES ('id-10', 'id-1', 'steered', 'Steered', 'draft', 4, NULL, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', NULL, NULL, false, NULL, NULL, NULL);
INSERT INTO public.planstore_project_config VALUES ('id-1', 'model', '{"name":"large\u0000"}', '2030-01-01 14:00:00+14');
INSERT INTO public.planstore_project_identifiers VALUES (1, 'id-1', 'abs_path', '/app', '2030-01-01 14:00:00+14');
INSERT INTO public.planstore_projects VALUES ('id-1', 'Café', '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14');
INSERT INTO public.planstore_provider_limits VALUES ('claude', 8);
INSERT INTO public.planstore_provider_pauses VALUES ('codex', '9000-01-01 14:00:00+14');
INSERT INTO public.planstore_questions VALUES (1, 1, 1, '2030-01-01 14:00:00+14', NULL, 'Which?', 'This');
INSERT INTO public.planstore_questions VALUES (2, 13, 1, '2030-01-01 14:00:00+14', NULL, 'Which?', NULL);
INSERT INTO public.planstore_questions VALUES (3, 16, 2, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'How long?', 'A page');
INSERT INTO public.planstore_questions VALUES (4, 16, 3, '2030-01-01 14:00:00+14', NULL, 'Which page?', NULL);
INSERT INTO public.planstore_runs VALUES (1, 'id-5', 1, 'running', 1, NULL, 'edit', NULL, NULL, NULL, false, false, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', NULL, '"goal"', NULL, NULL);
INSERT INTO public.planstore_runs VALUES (2, 'id-9', 12, 'queued', 1, NULL, NULL, NULL, NULL, NULL, false, false, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', NULL, NULL, NULL, NULL);
INSERT INTO public.planstore_sessions VALUES ('id-3', 'supervisor', NULL, NULL, 'box', '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', NULL);
INSERT INTO public.planstore_spend VALUES (1, 'id-1', 'id-2', 'part', 1, 'id-4', 'claude', NULL, 750, 9, 8, 3, 'k', '2030-01-01 14:00:00+14', 1, 2, 1, true);
INSERT INTO public.planstore_step_executions VALUES (1, 1, 'id-6', 'edit', 'running', false, NULL, NULL, '5d946ecd8facc6f881b487e8e9d4e1ec', '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', NULL, NULL, NULL, NULL, '[{"turn":1}]');
INSERT INTO public.planstore_tasks VALUES (2, 'id-2', 'whole', 'ready_pending_approval', 0, NULL, NULL, NULL, 'plan', true, NULL, 0, 0, 0, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'id-1', 1, 1, 4611686018427387904, NULL, NULL, NULL, 'Whole', NULL, NULL, NULL, NULL, false, NULL, 'listed', false, NULL, NULL, false, false, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.planstore_tasks VALUES (1, 'id-2', 'part', 'running', 0, NULL, NULL, 'whole', 'plan', false, NULL, 1, 0, 0, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'id-1', 0, 0, 4611686018427387904, 'id-3', 'id-4', '["src"]', 'Part', NULL, NULL, '{"n":1.5}', NULL, true, NULL, 'listed', false, NULL, NULL, false, false, '2439a86047cd3db4e66fb50d7f153604', NULL, 1000000000000000, '2030-01-01 14:00:00+14', NULL, NULL, NULL, NULL, '["claude"]', NULL, '["ui"]', 0, NULL, NULL, NULL);
INSERT INTO public.planstore_tasks VALUES (3, 'id-7', 'ticked', 'done', 0, NULL, NULL, NULL, 'plan', false, NULL, 0, 0, 0, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'id-1', 0, 0, 4611686018427387904, NULL, NULL, NULL, 'Ticked', NULL, NULL, NULL, NULL, false, NULL, 'ticked', false, NULL, NULL, false, false, '', NULL, NULL, NULL, '2030-01-01 14:00:00+14', NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.planstore_tasks VALUES (4, 'id-7', 'first', 'pending', 0, NULL, NULL, NULL, 'plan', false, NULL, 0, 0, 0, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'id-1', 0, 0, 4611686018427387904, NULL, NULL, NULL, 'First', NULL, NULL, '{"force":1}', NULL, false, NULL, 'listed', false, NULL, NULL, false, false, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.planstore_tasks VALUES (5, 'id-7', 'second', 'pending', 0, NULL, NULL, NULL, 'plan', false, NULL, 0, 0, 0, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'id-1', 1, 1, 4611686018427387904, NULL, NULL, NULL, 'Second', NULL, NULL, NULL, NULL, false, NULL, 'listed', false, NULL, NULL, false, false, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.planstore_tasks VALUES (8, 'id-7', 'appended', 'pending', 0, NULL, NULL, NULL, 'plan', false, NULL, 0, 0, 0, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'id-1', 1, 2, 4611686018427387904, NULL, NULL, NULL, 'Appended', NULL, NULL, NULL, NULL, false, NULL, 'listed', false, NULL, NULL, false, false, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.planstore_tasks VALUES (7, 'id-7', 'removed', 'cancelled', 0, NULL, NULL, NULL, 'plan', false, NULL, 0, 0, 0, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'id-1', 0, 0, 4611686018427387904, NULL, NULL, NULL, 'Removed', 'removed from the plan', NULL, NULL, NULL, false, NULL, 'removed', false, NULL, NULL, false, false, '', NULL, NULL, NULL, '2030-01-01 14:00:00+14', NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.planstore_tasks VALUES (9, 'id-7', 'follow-up', 'pending', 0, NULL, NULL, NULL, 'plan', false, NULL, 0, 0, 0, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'id-1', 0, 1, 4611686018427387904, NULL, NULL, NULL, 'Follow up', NULL, NULL, NULL, NULL, false, NULL, 'unlisted', false, NULL, '{"depends_on":[]}', false, false, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.planstore_tasks VALUES (6, 'id-7', 'vetoed', 'cancelled', 0, NULL, NULL, NULL, 'plan', false, NULL, 0, 0, 0, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'id-1', 0, 0, 4611686018427387904, NULL, NULL, NULL, 'Vetoed', 'removed from the plan', NULL, NULL, NULL, false, NULL, 'listed', false, NULL, NULL, false, false, '', NULL, NULL, NULL, '2030-01-01 14:00:00+14', NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.planstore_tasks VALUES (10, 'id-8', 'base', 'failed', 0, NULL, NULL, NULL, 'plan', false, NULL, 1, 0, 0, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'id-1', 0, 0, 4611686018427387904, NULL, NULL, NULL, 'Base', 'red', NULL, NULL, NULL, false, NULL, 'listed', false, NULL, NULL, false, false, '', NULL, NULL, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.planstore_tasks VALUES (11, 'id-8', 'needed', 'pending', 0, NULL, NULL, NULL, 'plan', false, NULL, 0, 0, 0, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'id-1', 1, 1, 4611686018427387904, NULL, NULL, NULL, 'Needed', NULL, NULL, NULL, NULL, false, NULL, 'listed', true, 'base', NULL, false, false, '', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.planstore_tasks VALUES (12, 'id-8', 'spawner', 'pending', 0, NULL, NULL, NULL, 'plan', false, NULL, 1, 0, 0, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'id-1', 0, 2, 4611686018427387904, NULL, NULL, NULL, 'Spawner', NULL, NULL, NULL, NULL, true, NULL, 'listed', false, NULL, NULL, false, false, '', NULL, NULL, '2030-01-01 14:00:00+14', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.planstore_tasks VALUES (13, 'id-8', 'asker', 'blocked', 0, NULL, NULL, NULL, 'plan', false, NULL, 1, 0, 0, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'id-1', 0, 0, 4611686018427387904, NULL, NULL, NULL, 'Asker', 'Which?', NULL, NULL, NULL, false, NULL, 'listed', false, NULL, NULL, false, false, '', NULL, NULL, '2030-01-01 14:00:00+14', NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.planstore_tasks VALUES (14, 'id-8', 'large', 'decomposed', 0, NULL, NULL, NULL, 'plan', false, NULL, 1, 0, 0, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'id-1', 0, 0, 4611686018427387904, NULL, NULL, NULL, 'Large', NULL, NULL, NULL, NULL, false, NULL, 'listed', false, NULL, NULL, false, false, '', NULL, NULL, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.planstore_tasks VALUES (15, 'id-8', 'piece', 'done', 0, NULL, NULL, 'large', 'decompose', false, NULL, 1, 0, 0, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'id-1', 0, 0, 4611686018427387904, NULL, NULL, NULL, 'Piece', NULL, NULL, NULL, '{"tests":"green"}', false, NULL, 'unlisted', false, NULL, NULL, false, false, '', NULL, NULL, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.planstore_tasks VALUES (18, 'id-10', 'stage', 'pending', 0, NULL, NULL, NULL, 'plan', false, NULL, 0, 0, 0, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'id-1', 1, 2, 4611686018427387904, NULL, NULL, NULL, 'Stage', NULL, NULL, NULL, NULL, false, NULL, 'listed', false, NULL, NULL, true, false, 'milestone', NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.planstore_tasks VALUES (17, 'id-10', 'review', 'pending', 0, NULL, NULL, NULL, 'plan', false, NULL, 1, 0, 0, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'id-1', 1, 1, 4611686018427387904, NULL, NULL, NULL, 'Review', 'sent back ''write'': Too long', NULL, NULL, NULL, false, NULL, 'listed', false, NULL, NULL, false, false, '641c8f44a3a37564db212279a23a9285', NULL, NULL, '2030-01-01 14:00:00+14', NULL, NULL, NULL, '["browser"]', NULL, '["write"]', NULL, 1, NULL, NULL, NULL);
INSERT INTO public.planstore_tasks VALUES (16, 'id-10', 'write', 'blocked', 0, NULL, NULL, NULL, 'plan', false, NULL, 3, 0, 0, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'id-1', 0, 0, 4611686018427387904, NULL, NULL, '["docs"]', 'Write', 'Which page?', NULL, NULL, NULL, false, NULL, 'listed', false, NULL, NULL, false, false, '374ea3680d22b5cfdcc3a340cd05c918', NULL, NULL, '2030-01-01 14:00:00+14', NULL, NULL, '["gemini"]', NULL, NULL, NULL, '["api"]', 0, 1, '["gemini"]', NULL);
INSERT INTO public.planstore_tasks VALUES (19, 'id-10', 'later', 'pending', 0, NULL, NULL, NULL, 'plan', false, NULL, 0, 0, 0, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', 'id-1', 0, 0, 4611686018427387904, NULL, NULL, NULL, 'Much later', NULL, NULL, NULL, NULL, false, NULL, 'listed', false, NULL, '{"description":"Later"}', false, false, '', '9000-01-01 14:00:00+14', 60000000, NULL, NULL, '9000-01-01 14:00:00+14', NULL, NULL, NULL, NULL, NULL, 0, NULL, NULL, NULL);
INSERT INTO public.planstore_transcripts VALUES (1, 1, 'vendor', 'c', '', '', 1, 'm2', false, NULL, '2030-01-01 14:00:00+14');
INSERT INTO public.planstore_usage_reports VALUES (1, 1, 'k', 1, 'c', 'message', 'pending', '[{"input_tokens":9}]');
INSERT INTO public.planstore_wire_frames VALUES (1, 1, 'm1', NULL, 'vendor', NULL, 'dfc8ca7dcc1797406a86150ed2ecbb06', NULL, '{"text":"Hi"}', '\x00ff');
INSERT INTO public.planstore_wire_frames VALUES (2, 1, 'm2', 'm1', 'vendor', NULL, '0277f0abc8498b20d9e7a7b921db4b7d', NULL, NULL, '\x');
INSERT INTO public.planstore_workers VALUES ('id-4', 'id-3', 'claude', NULL, false, NULL, NULL, NULL, 90000000, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', NULL, false, NULL, NULL);
INSERT INTO public.planstore_workers VALUES ('id-11', 'id-3', 'claude', NULL, false, NULL, NULL, NULL, 90000000, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', NULL, false, NULL, NULL);
INSERT INTO public.planstore_workers VALUES ('id-12', 'id-3', 'gemini', NULL, false, NULL, NULL, NULL, 90000000, '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', '2030-01-01 14:00:00+14', false, '["browser"]', NULL);
SELECT pg_catalog.setval('public.planstore_agent_processes_pk_seq', 1, true);
SELECT pg_catalog.setval('public.planstore_budgets_pk_seq', 1, true);
SELECT pg_catalog.setval('public.planstore_claims_pk_seq', 10, true);
SELECT pg_catalog.setval('public.planstore_events_id_seq', 52, true);
SELECT pg_catalog.setval('public.planstore_forks_pk_seq', 1, true);
SELECT pg_catalog.setval('public.planstore_messages_id_seq', 5, true);
SELECT pg_catalog.setval('public.planstore_project_identifiers_pk_seq', 1, true);
SELECT pg_catalog.setval('public.planstore_questions_pk_seq', 4, true);
SELECT pg_catalog.setval('public.planstore_runs_pk_seq', 2, true);
SELECT pg_catalog.setval('public.planstore_spend_id_seq', 1, true);
SELECT pg_catalog.setval('public.planstore_step_executions_pk_seq', 1, true);
SELECT pg_catalog.setval('public.planstore_tasks_pk_seq', 19, true);
SELECT pg_catalog.setval('public.planstore_transcripts_pk_seq', 1, true);
SELECT pg_catalog.setval('public.planstore_usage_reports_pk_seq', 1, true);
SELECT pg_catalog.setval('public.planstore_wire_frames_pk_seq', 2, true);
ALTER TABLE ONLY public.planstore_agent_processes
    ADD CONSTRAINT pk_planstore_agent_processes PRIMARY KEY (pk);
ALTER TABLE ONLY public.planstore_budgets
    ADD CONSTRAINT pk_planstore_budgets PRIMARY KEY (pk);
ALTER TABLE ONLY public.planstore_claims
    ADD CONSTRAINT pk_planstore_claims PRIMARY KEY (pk);
ALTER TABLE ONLY public.planstore_dependencies
    ADD CONSTRAINT pk_planstore_dependencies PRIMARY KEY (task_pk, depends_on_pk);
ALTER TABLE ONLY public.planstore_events
    ADD CONSTRAINT pk_planstore_events PRIMARY KEY (id);
ALTER TABLE ONLY public.planstore_forks
    ADD CONSTRAINT pk_planstore_forks PRIMARY KEY (pk);
ALTER TABLE ONLY public.planstore_messages
    ADD CONSTRAINT pk_planstore_messages PRIMARY KEY (id);
ALTER TABLE ONLY public.planstore_plans
    ADD CONSTRAINT pk_planstore_plans PRIMARY KEY (id);
ALTER TABLE ONLY public.planstore_project_config
    ADD CONSTRAINT pk_planstore_project_config PRIMARY KEY (project_id, key);
ALTER TABLE ONLY public.planstore_project_identifiers
    ADD CONSTRAINT pk_planstore_project_identifiers PRIMARY KEY (pk);
ALTER TABLE ONLY public.planstore_projects
    ADD CONSTRAINT pk_planstore_projects PRIMARY KEY (id);
ALTER TABLE ONLY public.planstore_provider_limits
    ADD CONSTRAINT pk_planstore_provider_limits PRIMARY KEY (provider);
ALTER TABLE ONLY public.planstore_provider_pauses
    ADD CONSTRAINT pk_planstore_provider_pauses PRIMARY KEY (provider);
ALTER TABLE ONLY public.planstore_questions
    ADD CONSTRAINT pk_planstore_questions PRIMARY KEY (pk);
ALTER TABLE ONLY public.planstore_runs
    ADD CONSTRAINT pk_planstore_runs PRIMARY KEY (pk);
ALTER TABLE ONLY public.planstore_sessions
    ADD CONSTRAINT pk_planstore_sessions PRIMARY KEY (id);
ALTER TABLE ONLY public.planstore_spend
    ADD CONSTRAINT pk_planstore_spend PRIMARY KEY (id);
ALTER TABLE ONLY public.planstore_step_executions
    ADD CONSTRAINT pk_planstore_step_executions PRIMARY KEY (pk);
ALTER TABLE ONLY public.planstore_tasks
    ADD CONSTRAINT pk_planstore_tasks PRIMARY KEY (pk);
ALTER TABLE ONLY public.planstore_transcripts
    ADD CONSTRAINT pk_planstore_transcripts PRIMARY KEY (pk);
ALTER TABLE ONLY public.planstore_usage_reports
    ADD CONSTRAINT pk_planstore_usage_reports PRIMARY KEY (pk);
ALTER TABLE ONLY public.planstore_wire_frames
    ADD CONSTRAINT pk_planstore_wire_frames PRIMARY KEY (pk);
ALTER TABLE ONLY public.planstore_workers
    ADD CONSTRAINT pk_planstore_workers PRIMARY KEY (id);
ALTER TABLE ONLY public.planstore_alembic_version
    ADD CONSTRAINT planstore_alembic_version_pkc PRIMARY KEY (version_num);
ALTER TABLE ONLY public.planstore_agent_processes
    ADD CONSTRAINT uq_planstore_agent_processes_process UNIQUE (claim_pk, pid, pid_start_time);
ALTER TABLE ONLY public.planstore_claims
    ADD CONSTRAINT uq_planstore_claims_task_pk_attempt UNIQUE (task_pk, attempt);
ALTER TABLE ONLY public.planstore_claims
    ADD CONSTRAINT uq_planstore_claims_token UNIQUE (token);
ALTER TABLE ONLY public.planstore_forks
    ADD CONSTRAINT uq_planstore_forks_run_pk_fork_id_epoch UNIQUE (run_pk, fork_id, epoch);
ALTER TABLE ONLY public.planstore_plans
    ADD CONSTRAINT uq_planstore_plans_project_id_slug UNIQUE (project_id, slug);
ALTER TABLE ONLY public.planstore_project_identifiers
    ADD CONSTRAINT uq_planstore_project_identifiers_value_kind_project_id UNIQUE (value, kind, project_id);
ALTER TABLE ONLY public.planstore_runs
    ADD CONSTRAINT uq_planstore_runs_id UNIQUE (id);
ALTER TABLE ONLY public.planstore_step_executions
    ADD CONSTRAINT uq_planstore_step_executions_run_pk_id UNIQUE (run_pk, id);
ALTER TABLE ONLY public.planstore_tasks
    ADD CONSTRAINT uq_planstore_tasks_plan_id_id UNIQUE (plan_id, id);
ALTER TABLE ONLY public.planstore_usage_reports
    ADD CONSTRAINT uq_planstore_usage_reports_task_pk_key UNIQUE (task_pk, key);
ALTER TABLE ONLY public.planstore_wire_frames
    ADD CONSTRAINT uq_planstore_wire_frames_run_pk_message_id UNIQUE (run_pk, message_id);
CREATE INDEX ix_planstore_agent_processes_machine ON public.planstore_agent_processes USING btree (machine);
CREATE INDEX ix_planstore_budgets_plan ON public.planstore_budgets USING btree (plan_id) WHERE (plan_id IS NOT NULL);
CREATE INDEX ix_planstore_budgets_project_id ON public.planstore_budgets USING btree (project_id);
CREATE INDEX ix_planstore_claims_deadline ON public.planstore_claims USING btree (deadline) WHERE ((ended_at IS NULL) AND (deadline IS NOT NULL));
CREATE INDEX ix_planstore_claims_reserving ON public.planstore_claims USING btree (reserved_in) WHERE ((ended_at IS NULL) AND ((reserved_nano_usd > 0) OR (reserved_tokens > 0)));
CREATE INDEX ix_planstore_claims_worker ON public.planstore_claims USING btree (worker_id, ended_at);
CREATE INDEX ix_planstore_dependencies_depends_on_pk ON public.planstore_dependencies USING btree (depends_on_pk);
CREATE INDEX ix_planstore_events_project ON public.planstore_events USING btree (project_id, id);
CREATE INDEX ix_planstore_events_task ON public.planstore_events USING btree (plan_id, task_id, id);
CREATE INDEX ix_planstore_messages_task_pk ON public.planstore_messages USING btree (task_pk);
CREATE INDEX ix_planstore_plans_number ON public.planstore_plans USING btree (number);
CREATE INDEX ix_planstore_plans_status ON public.planstore_plans USING btree (status);
CREATE INDEX ix_planstore_project_identifiers_project_id ON public.planstore_project_identifiers USING btree (project_id);
CREATE INDEX ix_planstore_questions_task_pk ON public.planstore_questions USING btree (task_pk);
CREATE INDEX ix_planstore_runs_task_pk ON public.planstore_runs USING btree (task_pk);
CREATE INDEX ix_planstore_sessions_ended_at ON public.planstore_sessions USING btree (ended_at);
CREATE INDEX ix_planstore_spend_claim ON public.planstore_spend USING btree (claim_pk) WHERE (claim_pk IS NOT NULL);
CREATE INDEX ix_planstore_spend_project ON public.planstore_spend USING btree (project_id, occurred_at);
CREATE INDEX ix_planstore_spend_run ON public.planstore_spend USING btree (run_pk) WHERE (run_pk IS NOT NULL);
CREATE INDEX ix_planstore_tasks_awaiting ON public.planstore_tasks USING btree (plan_id, awaited_start) WHERE (awaited_start IS NOT NULL);
CREATE INDEX ix_planstore_tasks_children ON public.planstore_tasks USING btree (parent_task_id, plan_id) WHERE (parent_task_id IS NOT NULL);
CREATE INDEX ix_planstore_tasks_claimable ON public.planstore_tasks USING btree (plan_id, routing, priority DESC, sort_ordinal, pk) WHERE ((((status)::text = ANY ((ARRAY['pending'::character varying, 'ready'::character varying])::text[])) AND (unmet_dependencies = 0) AND (not_before IS NULL) AND (awaited_start IS NULL)) IS TRUE);
CREATE INDEX ix_planstore_tasks_delayed ON public.planstore_tasks USING btree (plan_id, not_before) WHERE (not_before IS NOT NULL);
CREATE INDEX ix_planstore_tasks_findable ON public.planstore_tasks USING btree (plan_id, pk) WHERE ((pk > 0) IS TRUE);
CREATE INDEX ix_planstore_tasks_holding ON public.planstore_tasks USING btree (project_id) WHERE (((status)::text = 'running'::text) AND (resources IS NOT NULL));
CREATE INDEX ix_planstore_tasks_prerequisites ON public.planstore_tasks USING btree (plan_id) WHERE (((is_prerequisite IS TRUE) AND ((unmet_dependencies > 0) OR (failed_ancestor IS NOT NULL))) IS TRUE);
CREATE INDEX ix_planstore_tasks_status ON public.planstore_tasks USING btree (status, plan_id, unmet_dependencies);
CREATE INDEX ix_planstore_tasks_wanting ON public.planstore_tasks USING btree (plan_id) WHERE ((((status)::text = ANY ((ARRAY['pending'::character varying, 'ready'::character varying])::text[])) AND (unmet_dependencies = 0) AND (not_before IS NULL) AND (awaited_start IS NULL) AND (resources IS NOT NULL)) IS TRUE);
CREATE INDEX ix_planstore_transcripts_run_pk ON public.planstore_transcripts USING btree (run_pk);
CREATE INDEX ix_planstore_wire_frames_children ON public.planstore_wire_frames USING btree (parent_id, run_pk);
CREATE INDEX ix_planstore_workers_assigned ON public.planstore_workers USING btree (assigned_task_pk) WHERE (assigned_task_pk IS NOT NULL);
CREATE INDEX ix_planstore_workers_ended_at ON public.planstore_workers USING btree (ended_at);
CREATE INDEX ix_planstore_workers_session_id ON public.planstore_workers USING btree (session_id);
CREATE UNIQUE INDEX uq_planstore_claims_live ON public.planstore_claims USING btree (task_pk) WHERE (ended_at IS NULL);
CREATE UNIQUE INDEX uq_planstore_project_identifiers_owner ON public.planstore_project_identifiers USING btree (kind, value) WHERE (kind <> 'git_root_commit'::text);
CREATE UNIQUE INDEX uq_planstore_questions_unanswered ON public.planstore_questions USING btree (task_pk) WHERE (answer IS NULL);
CREATE UNIQUE INDEX uq_planstore_runs_live ON public.planstore_runs USING btree (task_pk) WHERE (finished_at IS NULL);
CREATE UNIQUE INDEX uq_planstore_spend_key ON public.planstore_spend USING btree (key, project_id) WHERE (key IS NOT NULL);
ALTER TABLE ONLY public.planstore_agent_processes
    ADD CONSTRAINT fk_planstore_agent_processes_claim_pk FOREIGN KEY (claim_pk) REFERENCES public.planstore_claims(pk) ON DELETE CASCADE;
ALTER TABLE ONLY public.planstore_budgets
    ADD CONSTRAINT fk_planstore_budgets_plan_id FOREIGN KEY (plan_id) REFERENCES public.planstore_plans(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.planstore_budgets
    ADD CONSTRAINT fk_planstore_budgets_project_id FOREIGN KEY (project_id) REFERENCES public.planstore_projects(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.planstore_claims
    ADD CONSTRAINT fk_planstore_claims_task_pk FOREIGN KEY (task_pk) REFERENCES public.planstore_tasks(pk) ON DELETE CASCADE;
ALTER TABLE ONLY public.planstore_claims
    ADD CONSTRAINT fk_planstore_claims_worker_id FOREIGN KEY (worker_id) REFERENCES public.planstore_workers(id);
ALTER TABLE ONLY public.planstore_dependencies
    ADD CONSTRAINT fk_planstore_dependencies_depends_on_pk FOREIGN KEY (depends_on_pk) REFERENCES public.planstore_tasks(pk) ON DELETE CASCADE;
ALTER TABLE ONLY public.planstore_dependencies
    ADD CONSTRAINT fk_planstore_dependencies_task_pk FOREIGN KEY (task_pk) REFERENCES public.planstore_tasks(pk) ON DELETE CASCADE;
ALTER TABLE ONLY public.planstore_forks
    ADD CONSTRAINT fk_planstore_forks_run_pk FOREIGN KEY (run_pk) REFERENCES public.planstore_runs(pk) ON DELETE CASCADE;
ALTER TABLE ONLY public.planstore_messages
    ADD CONSTRAINT fk_planstore_messages_task_pk FOREIGN KEY (task_pk) REFERENCES public.planstore_tasks(pk) ON DELETE CASCADE;
ALTER TABLE ONLY public.planstore_plans
    ADD CONSTRAINT fk_planstore_plans_project_id FOREIGN KEY (project_id) REFERENCES public.planstore_projects(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.planstore_project_config
    ADD CONSTRAINT fk_planstore_project_config_project_id FOREIGN KEY (project_id) REFERENCES public.planstore_projects(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.planstore_project_identifiers
    ADD CONSTRAINT fk_planstore_project_identifiers_project_id FOREIGN KEY (project_id) REFERENCES public.planstore_projects(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.planstore_questions
    ADD CONSTRAINT fk_planstore_questions_task_pk FOREIGN KEY (task_pk) REFERENCES public.planstore_tasks(pk) ON DELETE CASCADE;
ALTER TABLE ONLY public.planstore_runs
    ADD CONSTRAINT fk_planstore_runs_task_pk FOREIGN KEY (task_pk) REFERENCES public.planstore_tasks(pk) ON DELETE CASCADE;
ALTER TABLE ONLY public.planstore_spend
    ADD CONSTRAINT fk_planstore_spend_claim_pk FOREIGN KEY (claim_pk) REFERENCES public.planstore_claims(pk) ON DELETE SET NULL;
ALTER TABLE ONLY public.planstore_spend
    ADD CONSTRAINT fk_planstore_spend_project_id FOREIGN KEY (project_id) REFERENCES public.planstore_projects(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.planstore_step_executions
    ADD CONSTRAINT fk_planstore_step_executions_run_pk FOREIGN KEY (run_pk) REFERENCES public.planstore_runs(pk) ON DELETE CASCADE;
ALTER TABLE ONLY public.planstore_tasks
    ADD CONSTRAINT fk_planstore_tasks_plan_id FOREIGN KEY (plan_id) REFERENCES public.planstore_plans(id) ON DELETE CASCADE;
ALTER TABLE ONLY public.planstore_tasks
    ADD CONSTRAINT fk_planstore_tasks_plan_id_parent_task_id FOREIGN KEY (plan_id, parent_task_id) REFERENCES public.planstore_tasks(plan_id, id) DEFERRABLE INITIALLY DEFERRED;
ALTER TABLE ONLY public.planstore_transcripts
    ADD CONSTRAINT fk_planstore_transcripts_run_pk FOREIGN KEY (run_pk) REFERENCES public.planstore_runs(pk) ON DELETE CASCADE;
ALTER TABLE ONLY public.planstore_usage_reports
    ADD CONSTRAINT fk_planstore_usage_reports_task_pk FOREIGN KEY (task_pk) REFERENCES public.planstore_tasks(pk) ON DELETE CASCADE;
ALTER TABLE ONLY public.planstore_wire_frames
    ADD CONSTRAINT fk_planstore_wire_frames_run_pk FOREIGN KEY (run_pk) REFERENCES public.planstore_runs(pk) ON DELETE CASCADE;
ALTER TABLE ONLY public.planstore_wire_frames
    ADD CONSTRAINT fk_planstore_wire_frames_run_pk_parent_id FOREIGN KEY (run_pk, parent_id) REFERENCES public.planstore_wire_frames(run_pk, message_id) DEFERRABLE INITIALLY DEFERRED;
ALTER TABLE ONLY public.planstore_workers
    ADD CONSTRAINT fk_planstore_workers_assigned_task_pk FOREIGN KEY (assigned_task_pk) REFERENCES public.planstore_tasks(pk) ON DELETE SET NULL;
ALTER TABLE ONLY public.planstore_workers
    ADD CONSTRAINT fk_planstore_workers_session_id FOREIGN KEY (session_id) REFERENCES public.planstore_sessions(id) ON DELETE CASCADE;
