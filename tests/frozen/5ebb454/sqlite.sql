BEGIN TRANSACTION;
CREATE TABLE planstore_agent_processes (
	pk INTEGER NOT NULL, 
	claim_pk INTEGER NOT NULL, 
	machine TEXT NOT NULL, 
	pid BIGINT NOT NULL, 
	pid_start_time TEXT NOT NULL, 
	CONSTRAINT pk_planstore_agent_processes PRIMARY KEY (pk), 
	CONSTRAINT fk_planstore_agent_processes_claim_pk FOREIGN KEY(claim_pk) REFERENCES planstore_claims (pk) ON DELETE CASCADE, 
	CONSTRAINT uq_planstore_agent_processes_process UNIQUE (claim_pk, pid, pid_start_time)
);
INSERT INTO "planstore_agent_processes" VALUES(1,1,'box',4242,'1.50');
CREATE TABLE planstore_alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT planstore_alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "planstore_alembic_version" VALUES('0010');
CREATE TABLE planstore_budgets (
	pk INTEGER NOT NULL, 
	project_id TEXT NOT NULL, 
	provider TEXT, 
	plan_id TEXT, 
	period VARCHAR(32), 
	nano_usd BIGINT, 
	tokens BIGINT, 
	counted_from DATETIME, 
	spent_nano_usd BIGINT NOT NULL, 
	spent_tokens BIGINT NOT NULL, 
	CONSTRAINT pk_planstore_budgets PRIMARY KEY (pk), 
	CONSTRAINT ck_planstore_budgets_period CHECK (period IN ('day', 'month')), 
	CONSTRAINT fk_planstore_budgets_plan_id FOREIGN KEY(plan_id) REFERENCES planstore_plans (id) ON DELETE CASCADE, 
	CONSTRAINT fk_planstore_budgets_project_id FOREIGN KEY(project_id) REFERENCES planstore_projects (id) ON DELETE CASCADE
);
INSERT INTO "planstore_budgets" VALUES(1,'id-1',NULL,NULL,'month',10000000000,NULL,'2030-01-01 00:00:00.000000',750,17);
CREATE TABLE planstore_claims (
	pk INTEGER NOT NULL, 
	token TEXT NOT NULL, 
	task_pk INTEGER NOT NULL, 
	attempt BIGINT NOT NULL, 
	worker_id TEXT NOT NULL, 
	session_id TEXT NOT NULL, 
	claimed_at DATETIME NOT NULL, 
	ended_at DATETIME, 
	outcome VARCHAR(32), 
	reason TEXT, reserved_nano_usd BIGINT DEFAULT 0 NOT NULL, reserved_tokens BIGINT DEFAULT 0 NOT NULL, reserved_in TEXT, deadline DATETIME, evidence TEXT, retry_policy TEXT, 
	CONSTRAINT pk_planstore_claims PRIMARY KEY (pk), 
	CONSTRAINT ck_planstore_claims_ended_with_outcome CHECK ((ended_at IS NULL) = (outcome IS NULL)), 
	CONSTRAINT fk_planstore_claims_task_pk FOREIGN KEY(task_pk) REFERENCES planstore_tasks (pk) ON DELETE CASCADE, 
	CONSTRAINT fk_planstore_claims_worker_id FOREIGN KEY(worker_id) REFERENCES planstore_workers (id), 
	CONSTRAINT uq_planstore_claims_task_pk_attempt UNIQUE (task_pk, attempt), 
	CONSTRAINT uq_planstore_claims_token UNIQUE (token)
);
INSERT INTO "planstore_claims" VALUES(1,'0663ce6968167545c39e986e665bd4ac1fd4ede6e3676c',1,1,'id-4','id-3','2030-01-01 00:00:00.000000',NULL,NULL,NULL,999999250,0,'id-1','2061-09-09 01:46:40.000000',NULL,NULL);
INSERT INTO "planstore_claims" VALUES(2,'0663ce696a81568a303a7af298ef460f4851d4190c0b87',10,1,'id-4','id-3','2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','failed','red',0,0,NULL,NULL,NULL,NULL);
INSERT INTO "planstore_claims" VALUES(3,'0663ce696a819e981d74223e904092c185ca9e72cc2aad',12,1,'id-4','id-3','2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','spawned',NULL,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "planstore_claims" VALUES(4,'0663ce696a81b179ad84d863eb85d35101964f07f3dd87',13,1,'id-4','id-3','2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','blocked','Which?',0,0,NULL,NULL,NULL,NULL);
INSERT INTO "planstore_claims" VALUES(5,'0663ce696a81c16239c1ad94301f80122154c54779d5d2',14,1,'id-4','id-3','2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','decomposed',NULL,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "planstore_claims" VALUES(6,'0663ce696bdb8fcea8aec4b89b0622cb73b265e9ff4de8',15,1,'id-4','id-3','2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','completed',NULL,0,0,NULL,NULL,NULL,NULL);
INSERT INTO "planstore_claims" VALUES(7,'0663ce696cf19ea115f1805ac6bf6a98f259d1733adfa3',16,1,'id-11','id-3','2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','completed',NULL,0,0,NULL,NULL,'{"draft":1}',NULL);
INSERT INTO "planstore_claims" VALUES(8,'0663ce696fc5a02a869f2dfd767200837d31e915d5bde0',17,1,'id-12','id-3','2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','sent_back','sent back ''write'': Too long',0,0,NULL,NULL,NULL,NULL);
INSERT INTO "planstore_claims" VALUES(9,'0663ce69710a101f1b5c8abf92ca8bcad0f25b79dd49c0',16,2,'id-11','id-3','2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','blocked','How long?',0,0,NULL,NULL,NULL,NULL);
INSERT INTO "planstore_claims" VALUES(10,'0663ce69713a7e07f48cf94aec95da40c65ec20df18422',16,3,'id-11','id-3','2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','blocked','Which page?',0,0,NULL,NULL,NULL,NULL);
CREATE TABLE planstore_dependencies (
	task_pk INTEGER NOT NULL, 
	depends_on_pk INTEGER NOT NULL, 
	spawned BOOLEAN NOT NULL, 
	CONSTRAINT pk_planstore_dependencies PRIMARY KEY (task_pk, depends_on_pk), 
	CONSTRAINT ck_planstore_dependencies_not_itself CHECK (task_pk != depends_on_pk), 
	CONSTRAINT fk_planstore_dependencies_depends_on_pk FOREIGN KEY(depends_on_pk) REFERENCES planstore_tasks (pk) ON DELETE CASCADE, 
	CONSTRAINT fk_planstore_dependencies_task_pk FOREIGN KEY(task_pk) REFERENCES planstore_tasks (pk) ON DELETE CASCADE
)
 WITHOUT ROWID

;
INSERT INTO "planstore_dependencies" VALUES(2,1,0);
INSERT INTO "planstore_dependencies" VALUES(5,4,0);
INSERT INTO "planstore_dependencies" VALUES(8,5,0);
INSERT INTO "planstore_dependencies" VALUES(9,3,0);
INSERT INTO "planstore_dependencies" VALUES(11,10,0);
INSERT INTO "planstore_dependencies" VALUES(12,11,1);
INSERT INTO "planstore_dependencies" VALUES(17,16,0);
INSERT INTO "planstore_dependencies" VALUES(18,17,0);
CREATE TABLE planstore_events (
	id INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	project_id TEXT, 
	plan_id TEXT, 
	task_id TEXT, 
	kind TEXT NOT NULL, 
	stream TEXT, 
	actor TEXT, 
	occurred_at DATETIME NOT NULL, 
	payload TEXT
);
INSERT INTO "planstore_events" VALUES(1,'id-1','id-2',NULL,'plan.created','orch',NULL,'2030-01-01 00:00:00.000000','{"slug":"ship","status":"active","tasks":2}');
INSERT INTO "planstore_events" VALUES(2,'id-1',NULL,NULL,'budget.changed','orch',NULL,'2030-01-01 00:00:00.000000','{"provider":null,"period":"month","usd":"10.00","tokens":null}');
INSERT INTO "planstore_events" VALUES(3,NULL,NULL,NULL,'provider.paused','orch',NULL,'2030-01-01 00:00:00.000000','{"provider":"codex","until":"2030-01-01T01:00:00+00:00"}');
INSERT INTO "planstore_events" VALUES(4,NULL,NULL,NULL,'provider.limited','orch',NULL,'2030-01-01 00:00:00.000000','{"provider":"claude","limit":8}');
INSERT INTO "planstore_events" VALUES(5,NULL,NULL,NULL,'worker.started','service','id-3','2030-01-01 00:00:00.000000','{"worker_id":"id-4","provider":"claude"}');
INSERT INTO "planstore_events" VALUES(6,'id-1','id-2','part','task.claimed','worker','id-3','2030-01-01 00:00:00.000000','{}');
INSERT INTO "planstore_events" VALUES(7,'id-1','id-2','part','run.started','worker','id-3','2030-01-01 00:00:00.000000','{"run_id":"id-5"}');
INSERT INTO "planstore_events" VALUES(8,'id-1','id-2','part','message.added','orch',NULL,'2030-01-01 00:00:00.000000','{"message_id":1,"role":"user"}');
INSERT INTO "planstore_events" VALUES(9,NULL,NULL,NULL,'provider.paused','orch',NULL,'2030-01-01 00:00:00.000000','{"provider":"codex","until":"9000-01-01T00:00:00+00:00"}');
INSERT INTO "planstore_events" VALUES(10,'id-1','id-7',NULL,'plan.created','orch',NULL,'2030-01-01 00:00:00.000000','{"slug":"edited","status":"draft","tasks":5}');
INSERT INTO "planstore_events" VALUES(11,'id-1','id-7','appended','task.created','orch',NULL,'2030-01-01 00:00:00.000000','{}');
INSERT INTO "planstore_events" VALUES(12,'id-1','id-7','removed','task.cancelled','orch',NULL,'2030-01-01 00:00:00.000000','{"from":"pending","to":"cancelled","reason":"the plan was edited"}');
INSERT INTO "planstore_events" VALUES(13,'id-1','id-7',NULL,'plan.synced','orch',NULL,'2030-01-01 00:00:00.000000','{"added":1,"cancelled":1}');
INSERT INTO "planstore_events" VALUES(14,'id-1','id-7','follow-up','task.created','orch',NULL,'2030-01-01 00:00:00.000000','{}');
INSERT INTO "planstore_events" VALUES(15,'id-1','id-7','vetoed','task.cancelled','orch',NULL,'2030-01-01 00:00:00.000000','{"from":"pending","to":"cancelled","reason":"removed from the plan"}');
INSERT INTO "planstore_events" VALUES(16,'id-1','id-8',NULL,'plan.created','orch',NULL,'2030-01-01 00:00:00.000000','{"slug":"worked","status":"draft","tasks":5}');
INSERT INTO "planstore_events" VALUES(17,'id-1','id-8','base','task.claimed','worker','id-3','2030-01-01 00:00:00.000000','{}');
INSERT INTO "planstore_events" VALUES(18,'id-1','id-8','spawner','task.claimed','worker','id-3','2030-01-01 00:00:00.000000','{}');
INSERT INTO "planstore_events" VALUES(19,'id-1','id-8','asker','task.claimed','worker','id-3','2030-01-01 00:00:00.000000','{}');
INSERT INTO "planstore_events" VALUES(20,'id-1','id-8','large','task.claimed','worker','id-3','2030-01-01 00:00:00.000000','{}');
INSERT INTO "planstore_events" VALUES(21,'id-1','id-8','spawner','run.started','worker','id-3','2030-01-01 00:00:00.000000','{"run_id":"id-9"}');
INSERT INTO "planstore_events" VALUES(22,'id-1','id-8','spawner','task.spawned','worker','id-3','2030-01-01 00:00:00.000000','{"tasks":["needed"]}');
INSERT INTO "planstore_events" VALUES(23,'id-1','id-8','spawner','run.status_changed','service',NULL,'2030-01-01 00:00:00.000000','{"run_id":"id-9","from":"running","to":"waiting"}');
INSERT INTO "planstore_events" VALUES(24,'id-1','id-8','base','task.failed_terminal','worker','id-3','2030-01-01 00:00:00.000000','{"reason":"red"}');
INSERT INTO "planstore_events" VALUES(25,'id-1','id-8','spawner','run.status_changed','service',NULL,'2030-01-01 00:00:00.000000','{"run_id":"id-9","from":"waiting","to":"queued"}');
INSERT INTO "planstore_events" VALUES(26,'id-1','id-8','asker','task.context_requested','worker','id-3','2030-01-01 00:00:00.000000','{"reason":"Which?","needs_context":["port"]}');
INSERT INTO "planstore_events" VALUES(27,'id-1','id-8','piece','task.created','orch','id-3','2030-01-01 00:00:00.000000','{}');
INSERT INTO "planstore_events" VALUES(28,'id-1','id-8','large','task.decomposed','worker','id-3','2030-01-01 00:00:00.000000','{"tasks":["piece"]}');
INSERT INTO "planstore_events" VALUES(29,'id-1','id-8','piece','task.claimed','worker','id-3','2030-01-01 00:00:00.000000','{}');
INSERT INTO "planstore_events" VALUES(30,'id-1','id-8','piece','worker.completed','worker','id-3','2030-01-01 00:00:00.000000','{"tests":"green"}');
INSERT INTO "planstore_events" VALUES(31,'id-1','id-10',NULL,'plan.created','orch',NULL,'2030-01-01 00:00:00.000000','{"slug":"steered","status":"draft","tasks":4}');
INSERT INTO "planstore_events" VALUES(32,NULL,NULL,NULL,'worker.started','service','id-3','2030-01-01 00:00:00.000000','{"worker_id":"id-11","provider":"claude"}');
INSERT INTO "planstore_events" VALUES(33,NULL,NULL,NULL,'worker.started','service','id-3','2030-01-01 00:00:00.000000','{"worker_id":"id-12","provider":"gemini"}');
INSERT INTO "planstore_events" VALUES(34,'id-1','id-10','write','task.claimed','worker','id-3','2030-01-01 00:00:00.000000','{}');
INSERT INTO "planstore_events" VALUES(35,'id-1','id-10','write','worker.completed','worker','id-3','2030-01-01 00:00:00.000000','{"draft":1}');
INSERT INTO "planstore_events" VALUES(36,'id-1','id-10','review','task.claimed','worker','id-3','2030-01-01 00:00:00.000000','{}');
INSERT INTO "planstore_events" VALUES(37,'id-1','id-10','write','message.added','worker','id-3','2030-01-01 00:00:00.000000','{"message_id":2,"role":"reviewer"}');
INSERT INTO "planstore_events" VALUES(38,'id-1','id-10','write','task.reopened','worker','id-3','2030-01-01 00:00:00.000000','{"from":"done","to":"pending","reason":"Too long"}');
INSERT INTO "planstore_events" VALUES(39,'id-1','id-10','review','task.released','worker','id-3','2030-01-01 00:00:00.000000','{"reason":"sent back ''write'': Too long","tasks":["write"]}');
INSERT INTO "planstore_events" VALUES(40,'id-1','id-10','write','task.claimed','worker','id-3','2030-01-01 00:00:00.000000','{}');
INSERT INTO "planstore_events" VALUES(41,'id-1','id-10','write','message.added','worker','id-3','2030-01-01 00:00:00.000000','{"message_id":3,"role":"question"}');
INSERT INTO "planstore_events" VALUES(42,'id-1','id-10','write','task.question','worker','id-3','2030-01-01 00:00:00.000000','{"question":"How long?"}');
INSERT INTO "planstore_events" VALUES(43,'id-1','id-10','write','task.blocked','worker','id-3','2030-01-01 00:00:00.000000','{"reason":"How long?"}');
INSERT INTO "planstore_events" VALUES(44,'id-1','id-10','write','message.added','orch',NULL,'2030-01-01 00:00:00.000000','{"message_id":4,"role":"answer"}');
INSERT INTO "planstore_events" VALUES(45,'id-1','id-10','write','task.answered','orch',NULL,'2030-01-01 00:00:00.000000','{"question":"How long?","answer":"A page"}');
INSERT INTO "planstore_events" VALUES(46,'id-1','id-10','write','task.requeued','orch',NULL,'2030-01-01 00:00:00.000000','{"from":"blocked","to":"pending","reason":"its question was answered"}');
INSERT INTO "planstore_events" VALUES(47,'id-1','id-10','write','task.claimed','worker','id-3','2030-01-01 00:00:00.000000','{}');
INSERT INTO "planstore_events" VALUES(48,'id-1','id-10','write','message.added','worker','id-3','2030-01-01 00:00:00.000000','{"message_id":5,"role":"question"}');
INSERT INTO "planstore_events" VALUES(49,'id-1','id-10','write','task.question','worker','id-3','2030-01-01 00:00:00.000000','{"question":"Which page?"}');
INSERT INTO "planstore_events" VALUES(50,'id-1','id-10','write','task.blocked','worker','id-3','2030-01-01 00:00:00.000000','{"reason":"Which page?"}');
INSERT INTO "planstore_events" VALUES(51,'id-1','id-10','later','task.updated','orch',NULL,'2030-01-01 00:00:00.000000','{"description":{"from":"Later","to":"Much later"}}');
INSERT INTO "planstore_events" VALUES(52,NULL,NULL,NULL,'worker.terminated','service',NULL,'2030-01-01 00:00:00.000000','{"worker_id":"id-12","provider":"gemini","reason":"worker_reclaimed"}');
CREATE TABLE planstore_forks (
	pk INTEGER NOT NULL, 
	run_pk INTEGER NOT NULL, 
	fork_id TEXT NOT NULL, 
	epoch BIGINT NOT NULL, 
	parent_execution_id TEXT NOT NULL, 
	status VARCHAR(32) NOT NULL, 
	suspended_at DATETIME NOT NULL, 
	stack TEXT, 
	data TEXT, 
	CONSTRAINT pk_planstore_forks PRIMARY KEY (pk), 
	CONSTRAINT ck_planstore_forks_status CHECK (status IN ('suspended', 'resumed', 'aborted')), 
	CONSTRAINT fk_planstore_forks_run_pk FOREIGN KEY(run_pk) REFERENCES planstore_runs (pk) ON DELETE CASCADE, 
	CONSTRAINT uq_planstore_forks_run_pk_fork_id_epoch UNIQUE (run_pk, fork_id, epoch)
);
INSERT INTO "planstore_forks" VALUES(1,1,'f',1,'id-6','suspended','2030-01-01 00:00:00.000000','[]',NULL);
CREATE TABLE planstore_messages (
	id INTEGER NOT NULL, 
	task_pk INTEGER NOT NULL, 
	worker_id TEXT, 
	role TEXT NOT NULL, 
	occurred_at DATETIME NOT NULL, 
	content TEXT, 
	CONSTRAINT pk_planstore_messages PRIMARY KEY (id), 
	CONSTRAINT fk_planstore_messages_task_pk FOREIGN KEY(task_pk) REFERENCES planstore_tasks (pk) ON DELETE CASCADE
);
INSERT INTO "planstore_messages" VALUES(1,1,NULL,'user','2030-01-01 00:00:00.000000','"Hello"');
INSERT INTO "planstore_messages" VALUES(2,16,'id-12','reviewer','2030-01-01 00:00:00.000000','"Too long"');
INSERT INTO "planstore_messages" VALUES(3,16,'id-11','question','2030-01-01 00:00:00.000000','"How long?"');
INSERT INTO "planstore_messages" VALUES(4,16,NULL,'answer','2030-01-01 00:00:00.000000','"A page"');
INSERT INTO "planstore_messages" VALUES(5,16,'id-11','question','2030-01-01 00:00:00.000000','"Which page?"');
CREATE TABLE planstore_plans (
	id TEXT NOT NULL, 
	project_id TEXT NOT NULL, 
	slug TEXT NOT NULL, 
	title TEXT NOT NULL, 
	status VARCHAR(32) NOT NULL, 
	number BIGINT NOT NULL, 
	tags TEXT, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME NOT NULL, 
	last_session_at DATETIME, 
	source_markdown TEXT, pruning BOOLEAN DEFAULT 0 NOT NULL, source_path TEXT, source_style TEXT, source_tag TEXT, 
	CONSTRAINT pk_planstore_plans PRIMARY KEY (id), 
	CONSTRAINT ck_planstore_plans_status CHECK (status IN ('draft', 'active', 'paused', 'done', 'failed_partial', 'archived', 'abandoned')), 
	CONSTRAINT fk_planstore_plans_project_id FOREIGN KEY(project_id) REFERENCES planstore_projects (id) ON DELETE CASCADE, 
	CONSTRAINT uq_planstore_plans_project_id_slug UNIQUE (project_id, slug)
);
INSERT INTO "planstore_plans" VALUES('id-2','id-1','ship','Ship','active',1,'["q"]','2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000',NULL,NULL,0,NULL,'taskmaster','master');
INSERT INTO "planstore_plans" VALUES('id-7','id-1','edited','Edited','draft',2,NULL,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000',NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "planstore_plans" VALUES('id-8','id-1','worked','Implementation Plan','draft',3,NULL,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000',NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "planstore_plans" VALUES('id-10','id-1','steered','Steered','draft',4,NULL,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000',NULL,NULL,0,NULL,NULL,NULL);
CREATE TABLE planstore_project_config (
	project_id TEXT NOT NULL, 
	"key" TEXT NOT NULL, 
	value TEXT, 
	updated_at DATETIME NOT NULL, 
	CONSTRAINT pk_planstore_project_config PRIMARY KEY (project_id, "key"), 
	CONSTRAINT fk_planstore_project_config_project_id FOREIGN KEY(project_id) REFERENCES planstore_projects (id) ON DELETE CASCADE
);
INSERT INTO "planstore_project_config" VALUES('id-1','model','{"name":"large\u0000"}','2030-01-01 00:00:00.000000');
CREATE TABLE planstore_project_identifiers (
	pk INTEGER NOT NULL, 
	project_id TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	value TEXT NOT NULL, 
	added_at DATETIME NOT NULL, 
	CONSTRAINT pk_planstore_project_identifiers PRIMARY KEY (pk), 
	CONSTRAINT fk_planstore_project_identifiers_project_id FOREIGN KEY(project_id) REFERENCES planstore_projects (id) ON DELETE CASCADE, 
	CONSTRAINT uq_planstore_project_identifiers_value_kind_project_id UNIQUE (value, kind, project_id)
);
INSERT INTO "planstore_project_identifiers" VALUES(1,'id-1','abs_path','/app','2030-01-01 00:00:00.000000');
CREATE TABLE planstore_projects (
	id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME NOT NULL, 
	last_seen_at DATETIME, 
	CONSTRAINT pk_planstore_projects PRIMARY KEY (id)
);
INSERT INTO "planstore_projects" VALUES('id-1','Café','2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000');
CREATE TABLE planstore_provider_limits (
	provider TEXT NOT NULL, 
	max_claims BIGINT NOT NULL, 
	CONSTRAINT pk_planstore_provider_limits PRIMARY KEY (provider)
);
INSERT INTO "planstore_provider_limits" VALUES('claude',8);
CREATE TABLE planstore_provider_pauses (
	provider TEXT NOT NULL, 
	until DATETIME NOT NULL, 
	CONSTRAINT pk_planstore_provider_pauses PRIMARY KEY (provider)
);
INSERT INTO "planstore_provider_pauses" VALUES('codex','9000-01-01 00:00:00.000000');
CREATE TABLE planstore_questions (
	pk INTEGER NOT NULL, 
	task_pk INTEGER NOT NULL, 
	attempt BIGINT NOT NULL, 
	asked_at DATETIME NOT NULL, 
	answered_at DATETIME, 
	text TEXT NOT NULL, 
	answer TEXT, 
	CONSTRAINT pk_planstore_questions PRIMARY KEY (pk), 
	CONSTRAINT fk_planstore_questions_task_pk FOREIGN KEY(task_pk) REFERENCES planstore_tasks (pk) ON DELETE CASCADE
);
INSERT INTO "planstore_questions" VALUES(1,1,1,'2030-01-01 00:00:00.000000',NULL,'Which?','This');
INSERT INTO "planstore_questions" VALUES(2,13,1,'2030-01-01 00:00:00.000000',NULL,'Which?',NULL);
INSERT INTO "planstore_questions" VALUES(3,16,2,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','How long?','A page');
INSERT INTO "planstore_questions" VALUES(4,16,3,'2030-01-01 00:00:00.000000',NULL,'Which page?',NULL);
CREATE TABLE planstore_runs (
	pk INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	id TEXT NOT NULL, 
	task_pk INTEGER NOT NULL, 
	status VARCHAR(32) NOT NULL, 
	first_attempt BIGINT NOT NULL, 
	last_attempt BIGINT, 
	current_step_id TEXT, 
	rewind_to TEXT, 
	max_cost_nano_usd BIGINT, 
	outcome TEXT, 
	finished_by_holder BOOLEAN NOT NULL, 
	compacted BOOLEAN NOT NULL, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME NOT NULL, 
	finished_at DATETIME, 
	input TEXT, 
	prefixes TEXT, 
	receipt TEXT, 
	CONSTRAINT ck_planstore_runs_finished_with_time CHECK ((status = 'finished') = (finished_at IS NOT NULL)), 
	CONSTRAINT ck_planstore_runs_status CHECK (status IN ('running', 'suspended', 'waiting', 'queued', 'finished')), 
	CONSTRAINT fk_planstore_runs_task_pk FOREIGN KEY(task_pk) REFERENCES planstore_tasks (pk) ON DELETE CASCADE, 
	CONSTRAINT uq_planstore_runs_id UNIQUE (id)
);
INSERT INTO "planstore_runs" VALUES(1,'id-5',1,'running',1,NULL,'edit',NULL,NULL,NULL,0,0,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000',NULL,'"goal"',NULL,NULL);
INSERT INTO "planstore_runs" VALUES(2,'id-9',12,'queued',1,NULL,NULL,NULL,NULL,NULL,0,0,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000',NULL,NULL,NULL,NULL);
CREATE TABLE planstore_sessions (
	id TEXT NOT NULL, 
	role TEXT NOT NULL, 
	pid BIGINT, 
	pid_start_time TEXT, 
	host TEXT, 
	started_at DATETIME NOT NULL, 
	last_heartbeat DATETIME NOT NULL, 
	ended_at DATETIME, 
	CONSTRAINT pk_planstore_sessions PRIMARY KEY (id)
);
INSERT INTO "planstore_sessions" VALUES('id-3','supervisor',NULL,NULL,'box','2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000',NULL);
CREATE TABLE planstore_spend (
	id INTEGER NOT NULL, 
	project_id TEXT NOT NULL, 
	plan_id TEXT, 
	task_id TEXT, 
	claim_pk INTEGER, 
	worker_id TEXT, 
	provider TEXT NOT NULL, 
	model TEXT, 
	cost_nano_usd BIGINT, 
	input_tokens BIGINT NOT NULL, 
	output_tokens BIGINT NOT NULL, 
	cached_tokens BIGINT NOT NULL, 
	"key" TEXT, 
	occurred_at DATETIME NOT NULL, run_pk BIGINT, cache_write_tokens BIGINT DEFAULT 0 NOT NULL, reasoning_tokens BIGINT DEFAULT 0 NOT NULL, estimated BOOLEAN DEFAULT 0 NOT NULL, 
	CONSTRAINT pk_planstore_spend PRIMARY KEY (id), 
	CONSTRAINT ck_planstore_spend_cost_not_negative CHECK (cost_nano_usd >= 0), 
	CONSTRAINT fk_planstore_spend_claim_pk FOREIGN KEY(claim_pk) REFERENCES planstore_claims (pk) ON DELETE SET NULL, 
	CONSTRAINT fk_planstore_spend_project_id FOREIGN KEY(project_id) REFERENCES planstore_projects (id) ON DELETE CASCADE
);
INSERT INTO "planstore_spend" VALUES(1,'id-1','id-2','part',1,'id-4','claude',NULL,750,9,8,3,'k','2030-01-01 00:00:00.000000',1,2,1,1);
CREATE TABLE planstore_step_executions (
	pk INTEGER NOT NULL, 
	run_pk INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	step_id TEXT NOT NULL, 
	status VARCHAR(32) NOT NULL, 
	rewound BOOLEAN NOT NULL, 
	executable_id TEXT, 
	input_message_id TEXT, 
	digest TEXT, 
	started_at DATETIME NOT NULL, 
	updated_at DATETIME NOT NULL, 
	base_checkpoint TEXT, 
	head_checkpoint TEXT, 
	output TEXT, 
	telemetry TEXT, 
	stack TEXT, 
	CONSTRAINT pk_planstore_step_executions PRIMARY KEY (pk), 
	CONSTRAINT ck_planstore_step_executions_status CHECK (status IN ('running', 'suspended', 'interrupted', 'completed', 'failed')), 
	CONSTRAINT fk_planstore_step_executions_run_pk FOREIGN KEY(run_pk) REFERENCES planstore_runs (pk) ON DELETE CASCADE, 
	CONSTRAINT uq_planstore_step_executions_run_pk_id UNIQUE (run_pk, id)
);
INSERT INTO "planstore_step_executions" VALUES(1,1,'id-6','edit','running',0,NULL,NULL,'5d946ecd8facc6f881b487e8e9d4e1ec','2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000',NULL,NULL,NULL,NULL,'[{"turn":1}]');
CREATE TABLE planstore_tasks (
	pk INTEGER NOT NULL, 
	plan_id TEXT NOT NULL, 
	id TEXT NOT NULL, 
	status VARCHAR(32) NOT NULL, 
	priority BIGINT NOT NULL, 
	parallel_group BIGINT, 
	sequence_ordinal BIGINT, 
	parent_task_id TEXT, 
	origin VARCHAR(32) NOT NULL, 
	requires_approval BOOLEAN NOT NULL, 
	approved_at DATETIME, 
	attempts BIGINT NOT NULL, 
	retry_count BIGINT NOT NULL, 
	reclaim_count BIGINT NOT NULL, 
	created_at DATETIME NOT NULL, 
	updated_at DATETIME NOT NULL, 
	project_id TEXT NOT NULL, 
	unmet_dependencies BIGINT NOT NULL, 
	level BIGINT NOT NULL, 
	sort_ordinal BIGINT NOT NULL, 
	claimed_by_session TEXT, 
	claimed_by_worker_id TEXT, 
	resources TEXT, 
	description TEXT NOT NULL, 
	reason TEXT, 
	acceptance TEXT, 
	input TEXT, 
	evidence TEXT, has_runs BOOLEAN DEFAULT 0 NOT NULL, not_before DATETIME, listing VARCHAR(32) DEFAULT 'listed' NOT NULL, is_prerequisite BOOLEAN DEFAULT 0 NOT NULL, failed_ancestor TEXT, last_listed TEXT, milestone BOOLEAN DEFAULT 0 NOT NULL, ticked_early BOOLEAN DEFAULT 0 NOT NULL, routing TEXT DEFAULT '' NOT NULL, start_after DATETIME, time_limit BIGINT, started_at DATETIME, finished_at DATETIME, awaited_start DATETIME, excluded_providers TEXT, requires TEXT, providers TEXT, different_from TEXT, labels TEXT, send_back_count BIGINT DEFAULT 0 NOT NULL, attempts_before_reopening BIGINT, reviewer_providers TEXT, unapplied_changes TEXT, 
	CONSTRAINT pk_planstore_tasks PRIMARY KEY (pk), 
	CONSTRAINT ck_planstore_tasks_status CHECK (status IN ('pending', 'ready', 'ready_pending_approval', 'running', 'blocked', 'done', 'failed', 'skipped', 'decomposed', 'cancelled')), 
	CONSTRAINT fk_planstore_tasks_plan_id_parent_task_id FOREIGN KEY(plan_id, parent_task_id) REFERENCES planstore_tasks (plan_id, id) DEFERRABLE INITIALLY DEFERRED, 
	CONSTRAINT fk_planstore_tasks_plan_id FOREIGN KEY(plan_id) REFERENCES planstore_plans (id) ON DELETE CASCADE, 
	CONSTRAINT uq_planstore_tasks_plan_id_id UNIQUE (plan_id, id)
);
INSERT INTO "planstore_tasks" VALUES(1,'id-2','part','running',0,NULL,NULL,'whole','plan',0,NULL,1,0,0,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','id-1',0,0,4611686018427387904,'id-3','id-4','["src"]','Part',NULL,NULL,'{"n":1.5}',NULL,1,NULL,'listed',0,NULL,NULL,0,0,'2439a86047cd3db4e66fb50d7f153604',NULL,1000000000000000,'2030-01-01 00:00:00.000000',NULL,NULL,NULL,NULL,'["claude"]',NULL,'["ui"]',0,NULL,NULL,NULL);
INSERT INTO "planstore_tasks" VALUES(2,'id-2','whole','ready_pending_approval',0,NULL,NULL,NULL,'plan',1,NULL,0,0,0,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','id-1',1,1,4611686018427387904,NULL,NULL,NULL,'Whole',NULL,NULL,NULL,NULL,0,NULL,'listed',0,NULL,NULL,0,0,'',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "planstore_tasks" VALUES(3,'id-7','ticked','done',0,NULL,NULL,NULL,'plan',0,NULL,0,0,0,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','id-1',0,0,4611686018427387904,NULL,NULL,NULL,'Ticked',NULL,NULL,NULL,NULL,0,NULL,'ticked',0,NULL,NULL,0,0,'',NULL,NULL,NULL,'2030-01-01 00:00:00.000000',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "planstore_tasks" VALUES(4,'id-7','first','pending',0,NULL,NULL,NULL,'plan',0,NULL,0,0,0,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','id-1',0,0,4611686018427387904,NULL,NULL,NULL,'First',NULL,NULL,'{"force":1}',NULL,0,NULL,'listed',0,NULL,NULL,0,0,'',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "planstore_tasks" VALUES(5,'id-7','second','pending',0,NULL,NULL,NULL,'plan',0,NULL,0,0,0,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','id-1',1,1,4611686018427387904,NULL,NULL,NULL,'Second',NULL,NULL,NULL,NULL,0,NULL,'listed',0,NULL,NULL,0,0,'',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "planstore_tasks" VALUES(6,'id-7','vetoed','cancelled',0,NULL,NULL,NULL,'plan',0,NULL,0,0,0,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','id-1',0,0,4611686018427387904,NULL,NULL,NULL,'Vetoed','removed from the plan',NULL,NULL,NULL,0,NULL,'listed',0,NULL,NULL,0,0,'',NULL,NULL,NULL,'2030-01-01 00:00:00.000000',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "planstore_tasks" VALUES(7,'id-7','removed','cancelled',0,NULL,NULL,NULL,'plan',0,NULL,0,0,0,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','id-1',0,0,4611686018427387904,NULL,NULL,NULL,'Removed','removed from the plan',NULL,NULL,NULL,0,NULL,'removed',0,NULL,NULL,0,0,'',NULL,NULL,NULL,'2030-01-01 00:00:00.000000',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "planstore_tasks" VALUES(8,'id-7','appended','pending',0,NULL,NULL,NULL,'plan',0,NULL,0,0,0,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','id-1',1,2,4611686018427387904,NULL,NULL,NULL,'Appended',NULL,NULL,NULL,NULL,0,NULL,'listed',0,NULL,NULL,0,0,'',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "planstore_tasks" VALUES(9,'id-7','follow-up','pending',0,NULL,NULL,NULL,'plan',0,NULL,0,0,0,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','id-1',0,1,4611686018427387904,NULL,NULL,NULL,'Follow up',NULL,NULL,NULL,NULL,0,NULL,'unlisted',0,NULL,'{"depends_on":[]}',0,0,'',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "planstore_tasks" VALUES(10,'id-8','base','failed',0,NULL,NULL,NULL,'plan',0,NULL,1,0,0,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','id-1',0,0,4611686018427387904,NULL,NULL,NULL,'Base','red',NULL,NULL,NULL,0,NULL,'listed',0,NULL,NULL,0,0,'',NULL,NULL,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "planstore_tasks" VALUES(11,'id-8','needed','pending',0,NULL,NULL,NULL,'plan',0,NULL,0,0,0,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','id-1',1,1,4611686018427387904,NULL,NULL,NULL,'Needed',NULL,NULL,NULL,NULL,0,NULL,'listed',1,'base',NULL,0,0,'',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "planstore_tasks" VALUES(12,'id-8','spawner','pending',0,NULL,NULL,NULL,'plan',0,NULL,1,0,0,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','id-1',0,2,4611686018427387904,NULL,NULL,NULL,'Spawner',NULL,NULL,NULL,NULL,1,NULL,'listed',0,NULL,NULL,0,0,'',NULL,NULL,'2030-01-01 00:00:00.000000',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "planstore_tasks" VALUES(13,'id-8','asker','blocked',0,NULL,NULL,NULL,'plan',0,NULL,1,0,0,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','id-1',0,0,4611686018427387904,NULL,NULL,NULL,'Asker','Which?',NULL,NULL,NULL,0,NULL,'listed',0,NULL,NULL,0,0,'',NULL,NULL,'2030-01-01 00:00:00.000000',NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "planstore_tasks" VALUES(14,'id-8','large','decomposed',0,NULL,NULL,NULL,'plan',0,NULL,1,0,0,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','id-1',0,0,4611686018427387904,NULL,NULL,NULL,'Large',NULL,NULL,NULL,NULL,0,NULL,'listed',0,NULL,NULL,0,0,'',NULL,NULL,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "planstore_tasks" VALUES(15,'id-8','piece','done',0,NULL,NULL,'large','decompose',0,NULL,1,0,0,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','id-1',0,0,4611686018427387904,NULL,NULL,NULL,'Piece',NULL,NULL,NULL,'{"tests":"green"}',0,NULL,'unlisted',0,NULL,NULL,0,0,'',NULL,NULL,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000',NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "planstore_tasks" VALUES(16,'id-10','write','blocked',0,NULL,NULL,NULL,'plan',0,NULL,3,0,0,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','id-1',0,0,4611686018427387904,NULL,NULL,'["docs"]','Write','Which page?',NULL,NULL,NULL,0,NULL,'listed',0,NULL,NULL,0,0,'374ea3680d22b5cfdcc3a340cd05c918',NULL,NULL,'2030-01-01 00:00:00.000000',NULL,NULL,'["gemini"]',NULL,NULL,NULL,'["api"]',0,1,'["gemini"]',NULL);
INSERT INTO "planstore_tasks" VALUES(17,'id-10','review','pending',0,NULL,NULL,NULL,'plan',0,NULL,1,0,0,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','id-1',1,1,4611686018427387904,NULL,NULL,NULL,'Review','sent back ''write'': Too long',NULL,NULL,NULL,0,NULL,'listed',0,NULL,NULL,0,0,'641c8f44a3a37564db212279a23a9285',NULL,NULL,'2030-01-01 00:00:00.000000',NULL,NULL,NULL,'["browser"]',NULL,'["write"]',NULL,1,NULL,NULL,NULL);
INSERT INTO "planstore_tasks" VALUES(18,'id-10','stage','pending',0,NULL,NULL,NULL,'plan',0,NULL,0,0,0,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','id-1',1,2,4611686018427387904,NULL,NULL,NULL,'Stage',NULL,NULL,NULL,NULL,0,NULL,'listed',0,NULL,NULL,1,0,'milestone',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
INSERT INTO "planstore_tasks" VALUES(19,'id-10','later','pending',0,NULL,NULL,NULL,'plan',0,NULL,0,0,0,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','id-1',0,0,4611686018427387904,NULL,NULL,NULL,'Much later',NULL,NULL,NULL,NULL,0,NULL,'listed',0,NULL,'{"description":"Later"}',0,0,'','9000-01-01 00:00:00.000000',60000000,NULL,NULL,'9000-01-01 00:00:00.000000',NULL,NULL,NULL,NULL,NULL,0,NULL,NULL,NULL);
CREATE TABLE planstore_transcripts (
	pk INTEGER NOT NULL, 
	run_pk INTEGER NOT NULL, 
	vendor TEXT NOT NULL, 
	conversation_id TEXT NOT NULL, 
	scope TEXT NOT NULL, 
	subpath TEXT NOT NULL, 
	attempt BIGINT NOT NULL, 
	leaf_id TEXT, 
	has_messages BOOLEAN NOT NULL, 
	batch_digest TEXT, 
	updated_at DATETIME NOT NULL, 
	CONSTRAINT pk_planstore_transcripts PRIMARY KEY (pk), 
	CONSTRAINT fk_planstore_transcripts_run_pk FOREIGN KEY(run_pk) REFERENCES planstore_runs (pk) ON DELETE CASCADE
);
INSERT INTO "planstore_transcripts" VALUES(1,1,'vendor','c','','',1,'m2',0,NULL,'2030-01-01 00:00:00.000000');
CREATE TABLE planstore_usage_reports (
	pk INTEGER NOT NULL, 
	task_pk INTEGER NOT NULL, 
	"key" TEXT NOT NULL, 
	attempt BIGINT NOT NULL, 
	conversation_id TEXT NOT NULL, 
	kind VARCHAR(32) NOT NULL, 
	status VARCHAR(32) NOT NULL, 
	usages TEXT, 
	CONSTRAINT pk_planstore_usage_reports PRIMARY KEY (pk), 
	CONSTRAINT fk_planstore_usage_reports_task_pk FOREIGN KEY(task_pk) REFERENCES planstore_tasks (pk) ON DELETE CASCADE, 
	CONSTRAINT uq_planstore_usage_reports_task_pk_key UNIQUE (task_pk, "key")
);
INSERT INTO "planstore_usage_reports" VALUES(1,1,'k',1,'c','message','pending','[{"input_tokens":9}]');
CREATE TABLE planstore_wire_frames (
	pk INTEGER NOT NULL, 
	run_pk INTEGER NOT NULL, 
	message_id TEXT NOT NULL, 
	parent_id TEXT, 
	vendor TEXT NOT NULL, 
	prefix_digest TEXT, 
	digest TEXT, 
	tombstones TEXT, 
	canonical TEXT, 
	raw BLOB, 
	CONSTRAINT pk_planstore_wire_frames PRIMARY KEY (pk), 
	CONSTRAINT fk_planstore_wire_frames_run_pk_parent_id FOREIGN KEY(run_pk, parent_id) REFERENCES planstore_wire_frames (run_pk, message_id) DEFERRABLE INITIALLY DEFERRED, 
	CONSTRAINT fk_planstore_wire_frames_run_pk FOREIGN KEY(run_pk) REFERENCES planstore_runs (pk) ON DELETE CASCADE, 
	CONSTRAINT uq_planstore_wire_frames_run_pk_message_id UNIQUE (run_pk, message_id)
);
INSERT INTO "planstore_wire_frames" VALUES(1,1,'m1',NULL,'vendor',NULL,'dfc8ca7dcc1797406a86150ed2ecbb06',NULL,'{"text":"Hi"}',X'00FF');
INSERT INTO "planstore_wire_frames" VALUES(2,1,'m2','m1','vendor',NULL,'0277f0abc8498b20d9e7a7b921db4b7d',NULL,NULL,X'');
CREATE TABLE planstore_workers (
	id TEXT NOT NULL, 
	session_id TEXT NOT NULL, 
	provider TEXT NOT NULL, 
	model TEXT, 
	native_fanout BOOLEAN NOT NULL, 
	pid BIGINT, 
	pid_start_time TEXT, 
	assigned_task_pk INTEGER, 
	stale_after BIGINT NOT NULL, 
	started_at DATETIME NOT NULL, 
	last_heartbeat DATETIME NOT NULL, 
	ended_at DATETIME, 
	crashed BOOLEAN NOT NULL, capabilities TEXT, machine TEXT, 
	CONSTRAINT pk_planstore_workers PRIMARY KEY (id), 
	CONSTRAINT fk_planstore_workers_assigned_task_pk FOREIGN KEY(assigned_task_pk) REFERENCES planstore_tasks (pk) ON DELETE SET NULL, 
	CONSTRAINT fk_planstore_workers_session_id FOREIGN KEY(session_id) REFERENCES planstore_sessions (id) ON DELETE CASCADE
);
INSERT INTO "planstore_workers" VALUES('id-4','id-3','claude',NULL,0,NULL,NULL,NULL,90000000,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000',NULL,0,NULL,NULL);
INSERT INTO "planstore_workers" VALUES('id-11','id-3','claude',NULL,0,NULL,NULL,NULL,90000000,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000',NULL,0,NULL,NULL);
INSERT INTO "planstore_workers" VALUES('id-12','id-3','gemini',NULL,0,NULL,NULL,NULL,90000000,'2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000','2030-01-01 00:00:00.000000',0,'["browser"]',NULL);
CREATE INDEX ix_planstore_events_project ON planstore_events (project_id, id);
CREATE INDEX ix_planstore_events_task ON planstore_events (plan_id, task_id, id);
CREATE INDEX ix_planstore_sessions_ended_at ON planstore_sessions (ended_at);
CREATE INDEX ix_planstore_plans_number ON planstore_plans (number);
CREATE INDEX ix_planstore_plans_status ON planstore_plans (status);
CREATE INDEX ix_planstore_project_identifiers_project_id ON planstore_project_identifiers (project_id);
CREATE UNIQUE INDEX uq_planstore_project_identifiers_owner ON planstore_project_identifiers (kind, value) WHERE kind != 'git_root_commit';
CREATE INDEX ix_planstore_tasks_children ON planstore_tasks (parent_task_id, plan_id) WHERE parent_task_id IS NOT NULL;
CREATE INDEX ix_planstore_tasks_status ON planstore_tasks (status, plan_id, unmet_dependencies);
CREATE INDEX ix_planstore_dependencies_depends_on_pk ON planstore_dependencies (depends_on_pk);
CREATE INDEX ix_planstore_messages_task_pk ON planstore_messages (task_pk);
CREATE INDEX ix_planstore_workers_assigned ON planstore_workers (assigned_task_pk) WHERE assigned_task_pk IS NOT NULL;
CREATE INDEX ix_planstore_workers_ended_at ON planstore_workers (ended_at);
CREATE INDEX ix_planstore_workers_session_id ON planstore_workers (session_id);
CREATE INDEX ix_planstore_claims_worker ON planstore_claims (worker_id, ended_at);
CREATE UNIQUE INDEX uq_planstore_claims_live ON planstore_claims (task_pk) WHERE ended_at IS NULL;
CREATE INDEX ix_planstore_spend_claim ON planstore_spend (claim_pk) WHERE claim_pk IS NOT NULL;
CREATE INDEX ix_planstore_spend_project ON planstore_spend (project_id, occurred_at);
CREATE UNIQUE INDEX uq_planstore_spend_key ON planstore_spend ("key", project_id) WHERE "key" IS NOT NULL;
CREATE INDEX ix_planstore_runs_task_pk ON planstore_runs (task_pk);
CREATE UNIQUE INDEX uq_planstore_runs_live ON planstore_runs (task_pk) WHERE finished_at IS NULL;
CREATE INDEX ix_planstore_wire_frames_children ON planstore_wire_frames (parent_id, run_pk);
CREATE INDEX ix_planstore_spend_run ON planstore_spend (run_pk) WHERE run_pk IS NOT NULL;
CREATE INDEX ix_planstore_budgets_project_id ON planstore_budgets (project_id);
CREATE INDEX ix_planstore_budgets_plan ON planstore_budgets (plan_id) WHERE plan_id IS NOT NULL;
CREATE INDEX ix_planstore_tasks_delayed ON planstore_tasks (plan_id, not_before) WHERE not_before IS NOT NULL;
CREATE INDEX ix_planstore_tasks_holding ON planstore_tasks (project_id) WHERE status = 'running' AND resources IS NOT NULL;
CREATE INDEX ix_planstore_tasks_prerequisites ON planstore_tasks (plan_id) WHERE (is_prerequisite IS TRUE AND (unmet_dependencies > 0 OR failed_ancestor IS NOT NULL)) IS TRUE;
CREATE INDEX ix_planstore_claims_reserving ON planstore_claims (reserved_in) WHERE ended_at IS NULL AND (reserved_nano_usd > 0 OR reserved_tokens > 0);
CREATE INDEX ix_planstore_claims_deadline ON planstore_claims (deadline) WHERE ended_at IS NULL AND deadline IS NOT NULL;
CREATE INDEX ix_planstore_tasks_awaiting ON planstore_tasks (plan_id, awaited_start) WHERE awaited_start IS NOT NULL;
CREATE INDEX ix_planstore_tasks_claimable ON planstore_tasks (plan_id, routing, priority DESC, sort_ordinal, pk) WHERE (status IN ('pending', 'ready') AND unmet_dependencies = 0 AND not_before IS NULL AND awaited_start IS NULL) IS TRUE;
CREATE INDEX ix_planstore_tasks_wanting ON planstore_tasks (plan_id) WHERE (status IN ('pending', 'ready') AND unmet_dependencies = 0 AND not_before IS NULL AND awaited_start IS NULL AND resources IS NOT NULL) IS TRUE;
CREATE INDEX ix_planstore_questions_task_pk ON planstore_questions (task_pk);
CREATE UNIQUE INDEX uq_planstore_questions_unanswered ON planstore_questions (task_pk) WHERE answer IS NULL;
CREATE INDEX ix_planstore_tasks_findable ON planstore_tasks (plan_id, pk) WHERE (pk > 0) IS TRUE;
CREATE INDEX ix_planstore_agent_processes_machine ON planstore_agent_processes (machine);
CREATE INDEX ix_planstore_transcripts_run_pk ON planstore_transcripts (run_pk);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('planstore_events',52);
INSERT INTO "sqlite_sequence" VALUES('planstore_runs',2);
COMMIT;
