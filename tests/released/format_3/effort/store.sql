BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0005');
CREATE TABLE answers (
	judge VARCHAR NOT NULL, 
	trace_id VARCHAR NOT NULL, 
	trace_hash VARCHAR NOT NULL, 
	origin VARCHAR NOT NULL, 
	kind VARCHAR NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (judge, trace_id, trace_hash, origin)
);
INSERT INTO "answers" VALUES('plan_quality','t0','48dc86d00bc07ac318150d05ab263869','file 0/by-construction','label','{"trace_id": "t0", "trace_hash": "48dc86d00bc07ac318150d05ab263869", "judge": "plan_quality", "annotator": "by-construction", "origin": "file 0/by-construction", "source": "import", "comment": "", "sample": null, "sample_round": null, "seconds": null, "updated_at": null, "adjudicated": false, "of_pair": false, "queued": false, "rubric_version": "8c30fc5cf0dfb8113c6c9cfabced83ac", "scale": [1, 2, 3, 4, 5], "level": 5, "passed": null, "wrong_calls": [], "is_repeat": false}');
INSERT INTO "answers" VALUES('plan_quality','t1','83ee4938d588bf3a5e364ae96085aeb2','file 0/by-construction','label','{"trace_id": "t1", "trace_hash": "83ee4938d588bf3a5e364ae96085aeb2", "judge": "plan_quality", "annotator": "by-construction", "origin": "file 0/by-construction", "source": "import", "comment": "", "sample": null, "sample_round": null, "seconds": null, "updated_at": null, "adjudicated": false, "of_pair": false, "queued": false, "rubric_version": "8c30fc5cf0dfb8113c6c9cfabced83ac", "scale": [1, 2, 3, 4, 5], "level": 2, "passed": null, "wrong_calls": [], "is_repeat": false}');
INSERT INTO "answers" VALUES('plan_quality','t2','bcc4573c8391aa7b3297934739421a13','file 0/by-construction','label','{"trace_id": "t2", "trace_hash": "bcc4573c8391aa7b3297934739421a13", "judge": "plan_quality", "annotator": "by-construction", "origin": "file 0/by-construction", "source": "import", "comment": "", "sample": null, "sample_round": null, "seconds": null, "updated_at": null, "adjudicated": false, "of_pair": false, "queued": false, "rubric_version": "8c30fc5cf0dfb8113c6c9cfabced83ac", "scale": [1, 2, 3, 4, 5], "level": 5, "passed": null, "wrong_calls": [], "is_repeat": false}');
INSERT INTO "answers" VALUES('plan_quality','t3','248e793aec7c095102e345b3baa7af2b','file 0/by-construction','label','{"trace_id": "t3", "trace_hash": "248e793aec7c095102e345b3baa7af2b", "judge": "plan_quality", "annotator": "by-construction", "origin": "file 0/by-construction", "source": "import", "comment": "", "sample": null, "sample_round": null, "seconds": null, "updated_at": null, "adjudicated": false, "of_pair": false, "queued": false, "rubric_version": "8c30fc5cf0dfb8113c6c9cfabced83ac", "scale": [1, 2, 3, 4, 5], "level": 2, "passed": null, "wrong_calls": [], "is_repeat": false}');
INSERT INTO "answers" VALUES('plan_quality','t4','e13af6e19f99a130ae77c40598ec5a20','file 0/by-construction','label','{"trace_id": "t4", "trace_hash": "e13af6e19f99a130ae77c40598ec5a20", "judge": "plan_quality", "annotator": "by-construction", "origin": "file 0/by-construction", "source": "import", "comment": "", "sample": null, "sample_round": null, "seconds": null, "updated_at": null, "adjudicated": false, "of_pair": false, "queued": false, "rubric_version": "8c30fc5cf0dfb8113c6c9cfabced83ac", "scale": [1, 2, 3, 4, 5], "level": 5, "passed": null, "wrong_calls": [], "is_repeat": false}');
INSERT INTO "answers" VALUES('plan_quality','t5','faec6e0b333f11873bfd8723763374e5','file 0/by-construction','label','{"trace_id": "t5", "trace_hash": "faec6e0b333f11873bfd8723763374e5", "judge": "plan_quality", "annotator": "by-construction", "origin": "file 0/by-construction", "source": "import", "comment": "", "sample": null, "sample_round": null, "seconds": null, "updated_at": null, "adjudicated": false, "of_pair": false, "queued": false, "rubric_version": "8c30fc5cf0dfb8113c6c9cfabced83ac", "scale": [1, 2, 3, 4, 5], "level": 2, "passed": null, "wrong_calls": [], "is_repeat": false}');
CREATE TABLE claims (
	work VARCHAR NOT NULL, 
	trace_hash VARCHAR NOT NULL, 
	PRIMARY KEY (work, trace_hash)
);
CREATE TABLE forms (
	"key" VARCHAR NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY ("key")
);
CREATE TABLE judges (
	fingerprint VARCHAR NOT NULL, 
	sweep_number INTEGER NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (fingerprint)
);
INSERT INTO "judges" VALUES('b60e637c0db2aa8afda544d1332736b3',2,'{"name": "plan_quality", "rubric": {"question": "Followed as written, with these tools, would the plan complete the task?", "levels": [{"score": 5, "name": null, "description": "It would. Every requirement is met, in a workable order, with no wasted step."}, {"score": 4, "name": null, "description": "It would, but a step is needless or vague."}, {"score": 3, "name": null, "description": "It would not. One step is missing, impossible or out of order."}, {"score": 2, "name": null, "description": "It would not. Several steps are missing, impossible or out of order."}, {"score": 1, "name": null, "description": "It addresses another task, or names no usable step."}], "pass_level": 4, "unit": "trace", "sees": ["task", "tools", "plan"], "requires": ["plan"]}, "template": "{{ trace }}\n{% if reference %}\n{{ reference }}\nScore the plan against this standard. Other wording, or another route to the same effect, is no fault.\n{% endif %}\n\n{{ question }}\n{% if not score_only %}\n\nYou are not shown what happened next. Judge the plan as it stood.\n1. List what the task requires, with every constraint that it states.\n2. Walk through the plan in order. Can each step be done with these tools, given only what the steps before it provide?\n3. Check that every requirement is met when the last step ends.\nCite the plan''s steps by number. A terse plan that works is as good as a detailed one.\n{% if not has_tool_schemas %}\nThe tools are not listed, so assume only the actions that the task describes or implies, and say so in your reason.\n{% endif %}\n\n{% endif %}\n{% for level in levels %}\n{{ level.score }}: {{ level.description }}\n{% endfor %}", "model": "openai/gpt-5.2", "settings": {"temperature": 0.0, "max_tokens": 2048, "reasoning_effort": "high", "max_trace_chars": 200000, "score_only": false, "reference": false, "procedure": null, "redact": []}, "prompt_format": 1, "fused": [], "lessons": null}');
CREATE TABLE measurements (
	"key" VARCHAR NOT NULL, 
	trace_hash VARCHAR NOT NULL, 
	started_ms BIGINT, 
	measuring VARCHAR NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY ("key")
);
CREATE TABLE measurings (
	"key" VARCHAR NOT NULL, 
	number INTEGER NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY ("key")
);
CREATE TABLE monitor_records (
	kind VARCHAR NOT NULL, 
	"key" VARCHAR NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (kind, "key")
);
CREATE TABLE pairs (
	"key" VARCHAR NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY ("key")
);
CREATE TABLE probes (
	fingerprint VARCHAR NOT NULL, 
	name VARCHAR NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (fingerprint, name)
);
CREATE TABLE samples (
	number INTEGER NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (number)
);
CREATE TABLE teachings (
	"key" VARCHAR NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY ("key")
);
CREATE TABLE traces (
	id VARCHAR NOT NULL, 
	hash VARCHAR NOT NULL, 
	group_name VARCHAR, 
	call_count INTEGER NOT NULL, 
	body TEXT NOT NULL, measured BOOLEAN, 
	PRIMARY KEY (id)
);
INSERT INTO "traces" VALUES('t0','48dc86d00bc07ac318150d05ab263869',NULL,1,'{"id": "t0", "task": "Handle claim t0.", "instructions": "", "tools": [{"name": "get_claim", "description": "Read a claim.", "parameters": {"type": "object"}}], "steps": [{"role": "assistant", "text": "", "reasoning": "", "calls": [{"name": "get_claim", "arguments": {"id": 7}, "result": "open", "failed": false, "span_id": null}], "agent": null, "span_id": null}, {"role": "assistant", "text": "The claim is handled.", "reasoning": "", "calls": [], "agent": null, "span_id": null}], "plan": {"text": "1. Read the claim\n2. Answer", "step": null}, "reference": null, "success": null, "group": null, "agent_version": null, "model": null, "started_at": null, "metadata": {}, "session": null, "spans": []}',NULL);
INSERT INTO "traces" VALUES('t1','83ee4938d588bf3a5e364ae96085aeb2',NULL,1,'{"id": "t1", "task": "Handle claim t1.", "instructions": "", "tools": [{"name": "get_claim", "description": "Read a claim.", "parameters": {"type": "object"}}], "steps": [{"role": "assistant", "text": "", "reasoning": "", "calls": [{"name": "get_claim", "arguments": {"id": 7}, "result": "open", "failed": false, "span_id": null}], "agent": null, "span_id": null}, {"role": "assistant", "text": "The claim is handled.", "reasoning": "", "calls": [], "agent": null, "span_id": null}], "plan": {"text": "1. Read the claim\n2. Answer", "step": null}, "reference": null, "success": null, "group": null, "agent_version": null, "model": null, "started_at": null, "metadata": {}, "session": null, "spans": []}',NULL);
INSERT INTO "traces" VALUES('t2','bcc4573c8391aa7b3297934739421a13',NULL,1,'{"id": "t2", "task": "Handle claim t2.", "instructions": "", "tools": [{"name": "get_claim", "description": "Read a claim.", "parameters": {"type": "object"}}], "steps": [{"role": "assistant", "text": "", "reasoning": "", "calls": [{"name": "get_claim", "arguments": {"id": 7}, "result": "open", "failed": false, "span_id": null}], "agent": null, "span_id": null}, {"role": "assistant", "text": "The claim is handled.", "reasoning": "", "calls": [], "agent": null, "span_id": null}], "plan": {"text": "1. Read the claim\n2. Answer", "step": null}, "reference": null, "success": null, "group": null, "agent_version": null, "model": null, "started_at": null, "metadata": {}, "session": null, "spans": []}',NULL);
INSERT INTO "traces" VALUES('t3','248e793aec7c095102e345b3baa7af2b',NULL,1,'{"id": "t3", "task": "Handle claim t3.", "instructions": "", "tools": [{"name": "get_claim", "description": "Read a claim.", "parameters": {"type": "object"}}], "steps": [{"role": "assistant", "text": "", "reasoning": "", "calls": [{"name": "get_claim", "arguments": {"id": 7}, "result": "open", "failed": false, "span_id": null}], "agent": null, "span_id": null}, {"role": "assistant", "text": "The claim is handled.", "reasoning": "", "calls": [], "agent": null, "span_id": null}], "plan": {"text": "1. Read the claim\n2. Answer", "step": null}, "reference": null, "success": null, "group": null, "agent_version": null, "model": null, "started_at": null, "metadata": {}, "session": null, "spans": []}',NULL);
INSERT INTO "traces" VALUES('t4','e13af6e19f99a130ae77c40598ec5a20',NULL,1,'{"id": "t4", "task": "Handle claim t4.", "instructions": "", "tools": [{"name": "get_claim", "description": "Read a claim.", "parameters": {"type": "object"}}], "steps": [{"role": "assistant", "text": "", "reasoning": "", "calls": [{"name": "get_claim", "arguments": {"id": 7}, "result": "open", "failed": false, "span_id": null}], "agent": null, "span_id": null}, {"role": "assistant", "text": "The claim is handled.", "reasoning": "", "calls": [], "agent": null, "span_id": null}], "plan": {"text": "1. Read the claim\n2. Answer", "step": null}, "reference": null, "success": null, "group": null, "agent_version": null, "model": null, "started_at": null, "metadata": {}, "session": null, "spans": []}',NULL);
INSERT INTO "traces" VALUES('t5','faec6e0b333f11873bfd8723763374e5',NULL,1,'{"id": "t5", "task": "Handle claim t5.", "instructions": "", "tools": [{"name": "get_claim", "description": "Read a claim.", "parameters": {"type": "object"}}], "steps": [{"role": "assistant", "text": "", "reasoning": "", "calls": [{"name": "get_claim", "arguments": {"id": 7}, "result": "open", "failed": false, "span_id": null}], "agent": null, "span_id": null}, {"role": "assistant", "text": "The claim is handled.", "reasoning": "", "calls": [], "agent": null, "span_id": null}], "plan": {"text": "1. Read the claim\n2. Answer", "step": null}, "reference": null, "success": null, "group": null, "agent_version": null, "model": null, "started_at": null, "metadata": {}, "session": null, "spans": []}',NULL);
CREATE TABLE verdicts (
	fingerprint VARCHAR NOT NULL, 
	trace_hash VARCHAR NOT NULL, 
	shown_order VARCHAR NOT NULL, 
	repeat INTEGER NOT NULL, 
	status VARCHAR NOT NULL, 
	body TEXT NOT NULL, 
	PRIMARY KEY (fingerprint, trace_hash, shown_order, repeat)
);
INSERT INTO "verdicts" VALUES('b60e637c0db2aa8afda544d1332736b3','48dc86d00bc07ac318150d05ab263869','original',0,'scored','{"trace_id": "t0", "trace_hash": "48dc86d00bc07ac318150d05ab263869", "group": null, "agent_version": null, "judge": "plan_quality", "model": "openai/gpt-5.2", "fingerprint": "b60e637c0db2aa8afda544d1332736b3", "order": "original", "repeat": 0, "status": "scored", "score": 5, "passed": null, "reason": "See step 1.", "cited_steps": [], "calls": [], "notes": ["reasoning_effort was dropped, because the model refuses it", "temperature was dropped, because the model refuses it"], "usage": {"model_calls": 1, "input_tokens": 100, "output_tokens": 10, "cached_tokens": 0, "cache_written_tokens": 0, "cost": 0.00031499999999999996}}');
INSERT INTO "verdicts" VALUES('b60e637c0db2aa8afda544d1332736b3','83ee4938d588bf3a5e364ae96085aeb2','original',0,'scored','{"trace_id": "t1", "trace_hash": "83ee4938d588bf3a5e364ae96085aeb2", "group": null, "agent_version": null, "judge": "plan_quality", "model": "openai/gpt-5.2", "fingerprint": "b60e637c0db2aa8afda544d1332736b3", "order": "original", "repeat": 0, "status": "scored", "score": 2, "passed": null, "reason": "See step 1.", "cited_steps": [], "calls": [], "notes": ["reasoning_effort was dropped, because the model refuses it", "temperature was dropped, because the model refuses it"], "usage": {"model_calls": 1, "input_tokens": 100, "output_tokens": 10, "cached_tokens": 0, "cache_written_tokens": 0, "cost": 0.00031499999999999996}}');
INSERT INTO "verdicts" VALUES('b60e637c0db2aa8afda544d1332736b3','bcc4573c8391aa7b3297934739421a13','original',0,'scored','{"trace_id": "t2", "trace_hash": "bcc4573c8391aa7b3297934739421a13", "group": null, "agent_version": null, "judge": "plan_quality", "model": "openai/gpt-5.2", "fingerprint": "b60e637c0db2aa8afda544d1332736b3", "order": "original", "repeat": 0, "status": "scored", "score": 5, "passed": null, "reason": "See step 1.", "cited_steps": [], "calls": [], "notes": ["reasoning_effort was dropped, because the model refuses it", "temperature was dropped, because the model refuses it"], "usage": {"model_calls": 1, "input_tokens": 100, "output_tokens": 10, "cached_tokens": 0, "cache_written_tokens": 0, "cost": 0.00031499999999999996}}');
INSERT INTO "verdicts" VALUES('b60e637c0db2aa8afda544d1332736b3','248e793aec7c095102e345b3baa7af2b','original',0,'scored','{"trace_id": "t3", "trace_hash": "248e793aec7c095102e345b3baa7af2b", "group": null, "agent_version": null, "judge": "plan_quality", "model": "openai/gpt-5.2", "fingerprint": "b60e637c0db2aa8afda544d1332736b3", "order": "original", "repeat": 0, "status": "scored", "score": 2, "passed": null, "reason": "See step 1.", "cited_steps": [], "calls": [], "notes": ["reasoning_effort was dropped, because the model refuses it", "temperature was dropped, because the model refuses it"], "usage": {"model_calls": 1, "input_tokens": 100, "output_tokens": 10, "cached_tokens": 0, "cache_written_tokens": 0, "cost": 0.00031499999999999996}}');
INSERT INTO "verdicts" VALUES('b60e637c0db2aa8afda544d1332736b3','e13af6e19f99a130ae77c40598ec5a20','original',0,'scored','{"trace_id": "t4", "trace_hash": "e13af6e19f99a130ae77c40598ec5a20", "group": null, "agent_version": null, "judge": "plan_quality", "model": "openai/gpt-5.2", "fingerprint": "b60e637c0db2aa8afda544d1332736b3", "order": "original", "repeat": 0, "status": "scored", "score": 5, "passed": null, "reason": "See step 1.", "cited_steps": [], "calls": [], "notes": ["reasoning_effort was dropped, because the model refuses it", "temperature was dropped, because the model refuses it"], "usage": {"model_calls": 1, "input_tokens": 100, "output_tokens": 10, "cached_tokens": 0, "cache_written_tokens": 0, "cost": 0.00031499999999999996}}');
INSERT INTO "verdicts" VALUES('b60e637c0db2aa8afda544d1332736b3','faec6e0b333f11873bfd8723763374e5','original',0,'scored','{"trace_id": "t5", "trace_hash": "faec6e0b333f11873bfd8723763374e5", "group": null, "agent_version": null, "judge": "plan_quality", "model": "openai/gpt-5.2", "fingerprint": "b60e637c0db2aa8afda544d1332736b3", "order": "original", "repeat": 0, "status": "scored", "score": 2, "passed": null, "reason": "See step 1.", "cited_steps": [], "calls": [], "notes": ["reasoning_effort was dropped, because the model refuses it", "temperature was dropped, because the model refuses it"], "usage": {"model_calls": 1, "input_tokens": 100, "output_tokens": 10, "cached_tokens": 0, "cache_written_tokens": 0, "cost": 0.00031499999999999996}}');
CREATE INDEX ix_measurements_started_ms ON measurements (started_ms);
CREATE INDEX ix_traces_measured ON traces (measured);
COMMIT;
