--
-- PostgreSQL database dump
--

\restrict swxUfP19JGMuODl6oG6J6SLPsCiKDnXTEjC81Y9SIXW3E8u0t2njRkn1omKenGs

-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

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

--
-- Name: creche; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA creche;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: events; Type: TABLE; Schema: creche; Owner: -
--

CREATE TABLE creche.events (
    run text NOT NULL,
    seq bigint NOT NULL,
    effect text,
    body text NOT NULL
);


--
-- Name: format; Type: TABLE; Schema: creche; Owner: -
--

CREATE TABLE creche.format (
    version integer NOT NULL
);


--
-- Name: mail; Type: TABLE; Schema: creche; Owner: -
--

CREATE UNLOGGED TABLE creche.mail (
    id bigint NOT NULL,
    recipient bigint,
    body text NOT NULL
);


--
-- Name: mail_id_seq; Type: SEQUENCE; Schema: creche; Owner: -
--

CREATE UNLOGGED SEQUENCE creche.mail_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1;


--
-- Name: mail_id_seq; Type: SEQUENCE OWNED BY; Schema: creche; Owner: -
--

ALTER SEQUENCE creche.mail_id_seq OWNED BY creche.mail.id;


--
-- Name: offers; Type: TABLE; Schema: creche; Owner: -
--

CREATE TABLE creche.offers (
    effect text NOT NULL,
    queue text NOT NULL,
    needs text NOT NULL,
    since double precision NOT NULL,
    number bigint NOT NULL,
    open integer NOT NULL,
    claimant text,
    reserved double precision NOT NULL,
    body text NOT NULL
);


--
-- Name: owners; Type: TABLE; Schema: creche; Owner: -
--

CREATE TABLE creche.owners (
    root text NOT NULL,
    owner bigint NOT NULL,
    portable boolean NOT NULL
);


--
-- Name: runs; Type: TABLE; Schema: creche; Owner: -
--

CREATE TABLE creche.runs (
    id text NOT NULL,
    root text NOT NULL,
    workspace text NOT NULL,
    status text NOT NULL,
    finished integer NOT NULL,
    started double precision NOT NULL,
    updated double precision NOT NULL,
    summary text NOT NULL
);


--
-- Name: sessions; Type: TABLE; Schema: creche; Owner: -
--

CREATE TABLE creche.sessions (
    id text NOT NULL,
    body text NOT NULL
);


--
-- Name: mail id; Type: DEFAULT; Schema: creche; Owner: -
--

ALTER TABLE ONLY creche.mail ALTER COLUMN id SET DEFAULT nextval('creche.mail_id_seq'::regclass);


--
-- Data for Name: events; Type: TABLE DATA; Schema: creche; Owner: -
--

COPY creche.events (run, seq, effect, body) FROM stdin;
33c0409ffb75	1	\N	{"type":"run_started","runId":"33c0409ffb75","source":{"path":"/tmp/creche-stored/site-packages/creche/_processes/until.py","function":"process","files":{"/tmp/creche-stored/site-packages/creche/_processes/until.py":"\\"\\"\\"Work on a goal until a command really passes.\\"\\"\\"\\n\\nfrom typing import Annotated\\n\\nimport msgspec\\n\\nfrom creche import Agent, Context, Shell\\n\\n\\nclass Inputs(msgspec.Struct):\\n    goal: str  # What to achieve.\\n    check: str  # The command that must pass. Creche runs it, so it cannot be faked.\\n    rounds: Annotated[int, msgspec.Meta(ge=1)] = 10  # The most attempts.\\n\\n\\nasync def process(inputs: Inputs, ctx: Context) -> str:\\n    prompt = f\\"{inputs.goal}\\\\n\\\\nYou are done when `{inputs.check}` passes.\\"\\n    for attempt in range(1, inputs.rounds + 1):\\n        await ctx.task(Agent(prompt, title=f\\"Attempt {attempt}\\"))\\n        result = await ctx.task(Shell(inputs.check, external=True))\\n        if result.ok:\\n            return f\\"`{inputs.check}` passed after attempt {attempt}.\\"\\n        output = (result.stdout + result.stderr)[-4000:]\\n        prompt = f\\"{inputs.goal}\\\\n\\\\n`{inputs.check}` still fails. Fix the cause:\\\\n{output}\\"\\n    raise RuntimeError(f\\"`{inputs.check}` still fails after {inputs.rounds} attempts\\")\\n"}},"inputs":{"goal":"Fix it.","check":"echo check >> \\"$HOME/calls\\"; test -e fixed"},"workspace":"/tmp/creche-stored/project","subprocessSupport":"plugin-local","seed":577114374801897,"host":{"name":"generic","label":"a coding agent","capabilities":[],"tools":[],"toolsSource":"unknown"},"adapter":null,"overlap":false,"budget":{},"ancestors":[],"forkedFrom":null,"driver":1,"seq":1,"at":1798219772.916179}
33c0409ffb75	2	\N	{"type":"session_bound","sessionId":"until","host":"generic","seq":2,"at":1798219772.9162033}
33c0409ffb75	3	33c0409ffb75-1	{"type":"effect_requested","effectId":"33c0409ffb75-1","kind":"agent","title":"Attempt 1","externalDispatch":false,"route":"host","place":"1","fingerprint":"1:4e17de96b64ffdddb88013a9f9f0f3a6","request":{"kind":"agent","prompt":"Fix it.\\n\\nYou are done when `echo check >> \\"$HOME/calls\\"; test -e fixed` passes.","title":"Attempt 1"},"location":"until.py:19","childRunId":null,"seq":3,"at":1798219773.0224562}
33c0409ffb75	4	33c0409ffb75-1	{"type":"effect_resolved","effectId":"33c0409ffb75-1","value":"I tried.","adapter":null,"model":null,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"seconds":0,"denied":[],"leftRunning":0,"channel":"cli","sessionId":"until","keptFrom":null,"seq":4,"at":1798219773.6624548}
33c0409ffb75	5	33c0409ffb75-2	{"type":"effect_requested","effectId":"33c0409ffb75-2","kind":"shell","title":"echo check >> \\"$HOME/calls\\"; test -e fixed","externalDispatch":true,"route":"external","place":"2","fingerprint":"1:598eb0b3200f9340ac8a12ac7b3becdb","request":{"kind":"shell","command":"echo check >> \\"$HOME/calls\\"; test -e fixed","external":true},"location":"until.py:20","childRunId":null,"seq":5,"at":1798219773.6629958}
33c0409ffb75	6	33c0409ffb75-2	{"type":"dispatch_started","effectId":"33c0409ffb75-2","adapter":null,"seq":6,"at":1798219773.6657941}
33c0409ffb75	7	33c0409ffb75-2	{"type":"effect_resolved","effectId":"33c0409ffb75-2","value":{"exitCode":1,"stdout":"","stderr":""},"adapter":null,"model":null,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"seconds":0.004335475001425948,"denied":[],"leftRunning":0,"channel":null,"sessionId":null,"keptFrom":null,"seq":7,"at":1798219773.6737213}
33c0409ffb75	8	33c0409ffb75-3	{"type":"effect_requested","effectId":"33c0409ffb75-3","kind":"agent","title":"Attempt 2","externalDispatch":false,"route":"host","place":"3","fingerprint":"1:11a342ffb658ebac72b209771db48d02","request":{"kind":"agent","prompt":"Fix it.\\n\\n`echo check >> \\"$HOME/calls\\"; test -e fixed` still fails. Fix the cause:\\n","title":"Attempt 2"},"location":"until.py:19","childRunId":null,"seq":8,"at":1798219773.6764076}
786f2fc3513e	1	\N	{"type":"run_started","runId":"786f2fc3513e","source":{"path":"/tmp/creche-stored/site-packages/creche/_processes/ship.py","function":"process","files":{"/tmp/creche-stored/site-packages/creche/_processes/ship.py":"\\"\\"\\"Plan a change, get it approved, build it, pass the tests, and have another agent review it.\\"\\"\\"\\n\\nfrom typing import Annotated\\n\\nimport msgspec\\n\\nfrom creche import Agent, Context, Rejected, Shell, TaskFailed\\n\\n\\nclass Inputs(msgspec.Struct):\\n    goal: str  # The change to make.\\n    check: str  # The command that runs the tests.\\n    reviewer: str | None = None  # An agent's name. By default, another than the author.\\n    rounds: Annotated[int, msgspec.Meta(ge=1)] = 5  # The most plans, and the most rounds of fixes.\\n\\n\\nclass Review(msgspec.Struct):\\n    approved: bool\\n    findings: list[str]\\n\\n\\nasync def process(inputs: Inputs, ctx: Context) -> Review:\\n    plan = await agree_on_plan(inputs, ctx)\\n    prompt = f\\"The goal is: {inputs.goal}\\\\n\\\\nCarry out this plan, and do not commit.\\\\n\\\\n{plan}\\"\\n    for attempt in range(inputs.rounds):\\n        work = await ctx.task(Agent(prompt, title=\\"Fix\\" if attempt else \\"Implement\\"), detailed=True)\\n        tests = await ctx.task(Shell(inputs.check, external=True))\\n        if not tests.ok:\\n            problems = f\\"`{inputs.check}` fails:\\\\n{(tests.stdout + tests.stderr)[-4000:]}\\"\\n        elif (review := await get_review(work.adapter, inputs, ctx)).approved:\\n            return review\\n        else:\\n            problems = \\"A reviewer found:\\\\n\\" + \\"\\\\n\\".join(f\\"- {item}\\" for item in review.findings)\\n        prompt = f\\"The goal is: {inputs.goal}\\\\n\\\\nFix this, and do not commit. {problems}\\"\\n    raise RuntimeError(f\\"not shipped after {inputs.rounds} rounds. {problems}\\")\\n\\n\\nasync def agree_on_plan(inputs: Inputs, ctx: Context) -> str:\\n    prompt = f\\"Plan this change in a few steps. Change no file yet.\\\\n\\\\n{inputs.goal}\\"\\n    for _ in range(inputs.rounds):\\n        plan: str = await ctx.task(\\n            Agent(prompt, title=\\"Plan\\", access=\\"edit\\" if ctx.host else \\"read\\")\\n        )\\n        question = f\\"Go ahead with this plan?\\\\n\\\\n{plan}\\\\n\\\\nReject it with feedback to get another.\\"\\n        answer = await ctx.breakpoint(question, by=\\"person\\", required=False)\\n        if answer.approved:\\n            return plan + (f\\"\\\\n\\\\nThe person adds: {answer.feedback}\\" if answer.feedback else \\"\\")\\n        if not answer.feedback:\\n            break\\n        prompt += f\\"\\\\n\\\\nThis plan was rejected:\\\\n{plan}\\\\n\\\\nThe person said: {answer.feedback}\\"\\n    raise Rejected(\\"no plan was approved\\")\\n\\n\\nasync def get_review(author: str | None, inputs: Inputs, ctx: Context) -> Review:\\n    reviewer = inputs.reviewer\\n    if author and not reviewer:  # When the host is the author, Creche prefers another by itself.\\n        usable = (agent.name for agent in (await ctx.agents()).agents if agent.usable)\\n        reviewer = next((name for name in usable if name != author), author)\\n    diff = await ctx.task(Shell(\\"git status --short && git diff --no-color HEAD\\", external=True))\\n    prompt = (\\n        f\\"Review the uncommitted change, which should do this: {inputs.goal}\\\\n\\"\\n        f\\"Approve it unless it has a real defect. Read any new file.\\\\n\\\\n{diff.stdout[:200_000]}\\"\\n    )\\n    task = Agent(\\n        prompt, title=\\"Review\\", external=True, adapter=reviewer, access=\\"read\\", output=Review\\n    )\\n    try:\\n        review: Review = await ctx.task(task)\\n    except TaskFailed as error:\\n        question = f\\"No agent could review the change. Do you approve it yourself?\\\\n\\\\n{error}\\"\\n        answer = await ctx.breakpoint(question, by=\\"person\\", required=False)\\n        if not (answer.approved or answer.feedback):\\n            raise Rejected(\\"the change was not approved\\") from None\\n        review = Review(answer.approved, [answer.feedback] if answer.feedback else [])\\n    return review\\n"}},"inputs":{"goal":"Ship it.","check":"echo check >> \\"$HOME/calls\\"; true","reviewer":"bob"},"workspace":"/tmp/creche-stored/project","subprocessSupport":"plugin-local","seed":4367199042273907,"host":{"name":"generic","label":"a coding agent","capabilities":[],"tools":[],"toolsSource":"unknown"},"adapter":null,"overlap":false,"budget":{},"ancestors":[],"forkedFrom":null,"driver":1,"seq":1,"at":1798219774.1614356}
786f2fc3513e	2	\N	{"type":"session_bound","sessionId":"ship","host":"generic","seq":2,"at":1798219774.1614535}
786f2fc3513e	3	786f2fc3513e-1	{"type":"effect_requested","effectId":"786f2fc3513e-1","kind":"agent","title":"Plan","externalDispatch":false,"route":"host","place":"1","fingerprint":"1:8b46b85b9891c6c02edaef54c97f71ec","request":{"kind":"agent","prompt":"Plan this change in a few steps. Change no file yet.\\n\\nShip it.","title":"Plan"},"location":"ship.py:41","childRunId":null,"seq":3,"at":1798219774.2430928}
786f2fc3513e	4	786f2fc3513e-1	{"type":"effect_resolved","effectId":"786f2fc3513e-1","value":"The plan.","adapter":null,"model":null,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"seconds":0,"denied":[],"leftRunning":0,"channel":"cli","sessionId":"ship","keptFrom":null,"seq":4,"at":1798219774.7756426}
786f2fc3513e	5	786f2fc3513e-2	{"type":"effect_requested","effectId":"786f2fc3513e-2","kind":"breakpoint","title":"Go ahead with this plan?","externalDispatch":false,"route":"person","place":"2","fingerprint":"1:53cf0fc0372e8deaa593a6a853e050ee","request":{"kind":"breakpoint","question":"Go ahead with this plan?\\n\\nThe plan.\\n\\nReject it with feedback to get another.","by":"person"},"location":"ship.py:45","childRunId":null,"seq":5,"at":1798219774.776271}
786f2fc3513e	6	786f2fc3513e-2	{"type":"effect_resolved","effectId":"786f2fc3513e-2","value":{"approved":true,"option":null,"feedback":null},"adapter":null,"model":null,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"seconds":0,"denied":[],"leftRunning":0,"channel":"cli","sessionId":null,"keptFrom":null,"seq":6,"at":1798219775.267523}
786f2fc3513e	7	786f2fc3513e-3	{"type":"effect_requested","effectId":"786f2fc3513e-3","kind":"agent","title":"Implement","externalDispatch":false,"route":"host","place":"3","fingerprint":"1:3e07935fbbbe2a2f661c60a7e2878d23","request":{"kind":"agent","prompt":"The goal is: Ship it.\\n\\nCarry out this plan, and do not commit.\\n\\nThe plan.","title":"Implement"},"location":"ship.py:26","childRunId":null,"seq":7,"at":1798219775.268146}
7a0a651e3a0b	1	\N	{"type":"run_started","runId":"7a0a651e3a0b","source":{"path":"/tmp/creche-stored/site-packages/creche/_processes/best_of.py","function":"process","files":{"/tmp/creche-stored/site-packages/creche/_processes/best_of.py":"\\"\\"\\"Have several agents try one task in separate worktrees, and apply the best attempt.\\"\\"\\"\\n\\nfrom typing import NamedTuple\\n\\nimport msgspec\\n\\nfrom creche import Agent, Context, Shell, TaskFailed, Worktree\\n\\n# What the check itself writes, such as caches, is no part of an attempt.\\nWITHOUT_TRACES = 'git add -A && sh -c \\"$1\\" && git checkout-index -af && git clean -qfd :/'\\n\\n\\nclass Inputs(msgspec.Struct):\\n    goal: str  # The task.\\n    check: str  # The command that an attempt must pass.\\n    agents: list[str] = []  # One attempt each. By default, all that are usable.\\n    judge: str | None = None  # The agent that chooses. By default, another than the host.\\n\\n\\nclass Attempt(NamedTuple):\\n    agent: str\\n    worktree: Worktree\\n    patch: str\\n\\n\\nclass Outcome(msgspec.Struct):\\n    winner: str\\n    reason: str\\n\\n\\nasync def process(inputs: Inputs, ctx: Context) -> Outcome:\\n    names = inputs.agents or [agent.name for agent in (await ctx.agents()).agents if agent.usable]\\n    tried = await ctx.parallel(*(attempt(name, inputs, ctx) for name in names))\\n    passed = [result for result in tried if isinstance(result, Attempt)]\\n    if not passed:\\n        raise RuntimeError(\\" \\".join(map(str, tried)) or \\"no agent is usable: see `creche agents`\\")\\n    best, reason = passed[0], \\"No other attempt passed.\\"\\n    if len(passed) > 1:\\n        best, reason = await choose(passed, inputs, ctx)\\n    question = f\\"Apply the attempt by {best.agent}?\\\\n\\\\n{reason}\\\\n\\\\n{best.patch[:20_000]}\\"\\n    await ctx.breakpoint(question, by=\\"person\\")\\n    await best.worktree.apply()\\n    return Outcome(best.agent, reason)\\n\\n\\nasync def attempt(name: str, inputs: Inputs, ctx: Context) -> Attempt | str:\\n    \\"\\"\\"The attempt, or why it is out.\\"\\"\\"\\n    worktree = await ctx.worktree()\\n    prompt = f\\"{inputs.goal}\\\\n\\\\nWork in this folder. `{inputs.check}` must pass.\\"\\n    try:\\n        await ctx.task(Agent(prompt, title=\\"Attempt\\", adapter=name, cwd=worktree.path))\\n        check = [\\"sh\\", \\"-c\\", WITHOUT_TRACES, \\"sh\\", inputs.check]\\n        await ctx.task(\\n            Shell(check, title=inputs.check, external=True, cwd=worktree.path, check=True)\\n        )\\n    except TaskFailed as error:\\n        return f\\"{name}: {error}\\"\\n    patch = await worktree.patch()\\n    return Attempt(name, worktree, patch) if patch else f\\"{name} changed nothing.\\"\\n\\n\\nasync def choose(passed: list[Attempt], inputs: Inputs, ctx: Context) -> tuple[Attempt, str]:\\n    \\"\\"\\"The judge is not told whose attempt is whose.\\"\\"\\"\\n    patches = \\"\\\\n\\\\n\\".join(f\\"## Attempt {n}\\\\n{a.patch[:50_000]}\\" for n, a in enumerate(passed, 1))\\n    winner = {\\"type\\": \\"integer\\", \\"enum\\": list(range(1, len(passed) + 1))}\\n    shape = {\\n        \\"type\\": \\"object\\",\\n        \\"properties\\": {\\"winner\\": winner, \\"reason\\": {\\"type\\": \\"string\\"}},\\n        \\"required\\": [\\"winner\\", \\"reason\\"],\\n        \\"additionalProperties\\": False,\\n    }\\n    prompt = f\\"Each of these passes the tests. Which does this best?\\\\n{inputs.goal}\\\\n\\\\n{patches}\\"\\n    judge = Agent(\\n        prompt, title=\\"Judge\\", external=True, adapter=inputs.judge, access=\\"read\\", output=shape\\n    )\\n    try:\\n        verdict = await ctx.task(judge)\\n    except TaskFailed as error:\\n        smallest = min(passed, key=lambda a: len(a.patch))\\n        return smallest, f\\"It is the smallest. The judge failed: {error}\\"\\n    return passed[verdict[\\"winner\\"] - 1], verdict[\\"reason\\"]\\n"}},"inputs":{"goal":"Sign it.","check":"echo check >> \\"$HOME/calls\\"; true","agents":["ann","bob"],"judge":"ann"},"workspace":"/tmp/creche-stored/project","subprocessSupport":"agent-platform","seed":3099995818905254,"host":null,"adapter":null,"overlap":false,"budget":{},"ancestors":[],"forkedFrom":null,"driver":1,"seq":1,"at":1798219775.74429}
7a0a651e3a0b	2	7a0a651e3a0b-1	{"type":"effect_requested","effectId":"7a0a651e3a0b-1","kind":"worktree","title":"worktree: create","externalDispatch":false,"route":"external","place":"1.1.1","fingerprint":"1:d5ea7651e4ab5e3b4d7169ef4a662dc3","request":{"kind":"worktree","action":"create"},"location":"best_of.py:48","childRunId":null,"seq":2,"at":1798219775.8171458}
7a0a651e3a0b	3	\N	{"type":"cleanup_registered","title":"remove a worktree","slot":null,"shell":null,"worktree":"7a0a651e3a0b-1","seq":3,"at":1798219775.8171587}
7a0a651e3a0b	4	7a0a651e3a0b-2	{"type":"effect_requested","effectId":"7a0a651e3a0b-2","kind":"worktree","title":"worktree: create","externalDispatch":false,"route":"external","place":"1.2.1","fingerprint":"1:d5ea7651e4ab5e3b4d7169ef4a662dc3","request":{"kind":"worktree","action":"create"},"location":"best_of.py:48","childRunId":null,"seq":4,"at":1798219775.8171844}
7a0a651e3a0b	5	\N	{"type":"cleanup_registered","title":"remove a worktree","slot":null,"shell":null,"worktree":"7a0a651e3a0b-2","seq":5,"at":1798219775.8171892}
7a0a651e3a0b	6	7a0a651e3a0b-1	{"type":"effect_resolved","effectId":"7a0a651e3a0b-1","value":"/tmp/creche-stored/state/runs/7a0a651e3a0b/7a0a651e3a0b-1","adapter":null,"model":null,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"seconds":0,"denied":[],"leftRunning":0,"channel":null,"sessionId":null,"keptFrom":null,"seq":6,"at":1798219775.861484}
7a0a651e3a0b	7	7a0a651e3a0b-3	{"type":"effect_requested","effectId":"7a0a651e3a0b-3","kind":"agent","title":"Attempt","externalDispatch":true,"route":"external","place":"1.1.2","fingerprint":"1:7104825b5eb41a178bd89bf064098327","request":{"kind":"agent","prompt":"Sign it.\\n\\nWork in this folder. `echo check >> \\"$HOME/calls\\"; true` must pass.","title":"Attempt","adapter":"ann","cwd":"/tmp/creche-stored/state/runs/7a0a651e3a0b/7a0a651e3a0b-1"},"location":"best_of.py:51","childRunId":null,"seq":7,"at":1798219775.8623621}
7a0a651e3a0b	8	7a0a651e3a0b-3	{"type":"dispatch_started","effectId":"7a0a651e3a0b-3","adapter":"ann","seq":8,"at":1798219775.880072}
7a0a651e3a0b	9	7a0a651e3a0b-3	{"type":"effect_resolved","effectId":"7a0a651e3a0b-3","value":"Done.","adapter":"ann","model":null,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"seconds":0.009580863996234257,"denied":[],"leftRunning":0,"channel":null,"sessionId":null,"keptFrom":null,"seq":9,"at":1798219775.8951654}
7a0a651e3a0b	10	7a0a651e3a0b-4	{"type":"effect_requested","effectId":"7a0a651e3a0b-4","kind":"shell","title":"echo check >> \\"$HOME/calls\\"; true","externalDispatch":true,"route":"external","place":"1.1.3","fingerprint":"1:965d4988de74b706e29413819832abb1","request":{"kind":"shell","command":["sh","-c","git add -A && sh -c \\"$1\\" && git checkout-index -af && git clean -qfd :/","sh","echo check >> \\"$HOME/calls\\"; true"],"title":"echo check >> \\"$HOME/calls\\"; true","external":true,"cwd":"/tmp/creche-stored/state/runs/7a0a651e3a0b/7a0a651e3a0b-1","check":true},"location":"best_of.py:53","childRunId":null,"seq":10,"at":1798219775.8978066}
7a0a651e3a0b	11	7a0a651e3a0b-4	{"type":"dispatch_started","effectId":"7a0a651e3a0b-4","adapter":null,"seq":11,"at":1798219775.9002328}
7a0a651e3a0b	12	7a0a651e3a0b-2	{"type":"effect_resolved","effectId":"7a0a651e3a0b-2","value":"/tmp/creche-stored/state/runs/7a0a651e3a0b/7a0a651e3a0b-2","adapter":null,"model":null,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"seconds":0,"denied":[],"leftRunning":0,"channel":null,"sessionId":null,"keptFrom":null,"seq":12,"at":1798219775.9239874}
7a0a651e3a0b	13	7a0a651e3a0b-5	{"type":"effect_requested","effectId":"7a0a651e3a0b-5","kind":"agent","title":"Attempt","externalDispatch":true,"route":"external","place":"1.2.2","fingerprint":"1:123b27203e2cb2d0d95aeed1fa794a8d","request":{"kind":"agent","prompt":"Sign it.\\n\\nWork in this folder. `echo check >> \\"$HOME/calls\\"; true` must pass.","title":"Attempt","adapter":"bob","cwd":"/tmp/creche-stored/state/runs/7a0a651e3a0b/7a0a651e3a0b-2"},"location":"best_of.py:51","childRunId":null,"seq":13,"at":1798219775.9244757}
7a0a651e3a0b	14	7a0a651e3a0b-4	{"type":"effect_resolved","effectId":"7a0a651e3a0b-4","value":{"exitCode":0,"stdout":"","stderr":""},"adapter":null,"model":null,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"seconds":0.022526312997797504,"denied":[],"leftRunning":0,"channel":null,"sessionId":null,"keptFrom":null,"seq":14,"at":1798219775.9275732}
7a0a651e3a0b	15	7a0a651e3a0b-6	{"type":"effect_requested","effectId":"7a0a651e3a0b-6","kind":"worktree","title":"worktree: patch","externalDispatch":false,"route":"external","place":"1.1.4","fingerprint":"1:1f9374fac6eb5f5932c33284051c8717","request":{"kind":"worktree","action":"patch","worktree":"7a0a651e3a0b-1"},"location":"best_of.py:58","childRunId":null,"seq":15,"at":1798219775.931579}
7a0a651e3a0b	16	7a0a651e3a0b-5	{"type":"dispatch_started","effectId":"7a0a651e3a0b-5","adapter":"bob","seq":16,"at":1798219775.933364}
7a0a651e3a0b	17	7a0a651e3a0b-5	{"type":"effect_resolved","effectId":"7a0a651e3a0b-5","value":"Done.","adapter":"bob","model":null,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"seconds":0.010203302001173142,"denied":[],"leftRunning":0,"channel":null,"sessionId":null,"keptFrom":null,"seq":17,"at":1798219775.9484763}
7a0a651e3a0b	18	7a0a651e3a0b-7	{"type":"effect_requested","effectId":"7a0a651e3a0b-7","kind":"shell","title":"echo check >> \\"$HOME/calls\\"; true","externalDispatch":true,"route":"external","place":"1.2.3","fingerprint":"1:1a3d995a6bc32b2ecec0975854173b9b","request":{"kind":"shell","command":["sh","-c","git add -A && sh -c \\"$1\\" && git checkout-index -af && git clean -qfd :/","sh","echo check >> \\"$HOME/calls\\"; true"],"title":"echo check >> \\"$HOME/calls\\"; true","external":true,"cwd":"/tmp/creche-stored/state/runs/7a0a651e3a0b/7a0a651e3a0b-2","check":true},"location":"best_of.py:53","childRunId":null,"seq":18,"at":1798219775.9521012}
7a0a651e3a0b	19	7a0a651e3a0b-7	{"type":"dispatch_started","effectId":"7a0a651e3a0b-7","adapter":null,"seq":19,"at":1798219775.9539278}
7a0a651e3a0b	20	7a0a651e3a0b-7	{"type":"effect_resolved","effectId":"7a0a651e3a0b-7","value":{"exitCode":0,"stdout":"","stderr":""},"adapter":null,"model":null,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"seconds":0.011777525003708433,"denied":[],"leftRunning":0,"channel":null,"sessionId":null,"keptFrom":null,"seq":20,"at":1798219775.968742}
7a0a651e3a0b	21	7a0a651e3a0b-8	{"type":"effect_requested","effectId":"7a0a651e3a0b-8","kind":"worktree","title":"worktree: patch","externalDispatch":false,"route":"external","place":"1.2.4","fingerprint":"1:6d9abb00c4e4347d9bbb759fe3cfe43e","request":{"kind":"worktree","action":"patch","worktree":"7a0a651e3a0b-2"},"location":"best_of.py:58","childRunId":null,"seq":21,"at":1798219775.9715238}
7a0a651e3a0b	22	7a0a651e3a0b-6	{"type":"effect_resolved","effectId":"7a0a651e3a0b-6","value":"diff --git a/signed.txt b/signed.txt\\nnew file mode 100644\\nindex 0000000..cbbd374\\n--- /dev/null\\n+++ b/signed.txt\\n@@ -0,0 +1 @@\\n+ann\\n","adapter":null,"model":null,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"seconds":0,"denied":[],"leftRunning":0,"channel":null,"sessionId":null,"keptFrom":null,"seq":22,"at":1798219775.9810176}
7a0a651e3a0b	23	7a0a651e3a0b-8	{"type":"effect_resolved","effectId":"7a0a651e3a0b-8","value":"diff --git a/signed.txt b/signed.txt\\nnew file mode 100644\\nindex 0000000..696fb6b\\n--- /dev/null\\n+++ b/signed.txt\\n@@ -0,0 +1 @@\\n+bob\\n","adapter":null,"model":null,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"seconds":0,"denied":[],"leftRunning":0,"channel":null,"sessionId":null,"keptFrom":null,"seq":23,"at":1798219776.0204952}
7a0a651e3a0b	24	7a0a651e3a0b-9	{"type":"effect_requested","effectId":"7a0a651e3a0b-9","kind":"agent","title":"Judge","externalDispatch":true,"route":"external","place":"2","fingerprint":"1:1ead2719ab211b01a983941a330c3111","request":{"kind":"agent","prompt":"Each of these passes the tests. Which does this best?\\nSign it.\\n\\n## Attempt 1\\ndiff --git a/signed.txt b/signed.txt\\nnew file mode 100644\\nindex 0000000..cbbd374\\n--- /dev/null\\n+++ b/signed.txt\\n@@ -0,0 +1 @@\\n+ann\\n\\n\\n## Attempt 2\\ndiff --git a/signed.txt b/signed.txt\\nnew file mode 100644\\nindex 0000000..696fb6b\\n--- /dev/null\\n+++ b/signed.txt\\n@@ -0,0 +1 @@\\n+bob\\n","title":"Judge","schema":{"type":"object","properties":{"winner":{"type":"integer","enum":[1,2]},"reason":{"type":"string"}},"required":["winner","reason"],"additionalProperties":false},"external":true,"adapter":"ann","access":"read"},"location":"best_of.py:77","childRunId":null,"seq":24,"at":1798219776.0674696}
7a0a651e3a0b	25	7a0a651e3a0b-9	{"type":"dispatch_started","effectId":"7a0a651e3a0b-9","adapter":"ann","seq":25,"at":1798219776.0704322}
7a0a651e3a0b	26	7a0a651e3a0b-9	{"type":"effect_resolved","effectId":"7a0a651e3a0b-9","value":{"winner":2,"reason":"It is shorter."},"adapter":"ann","model":null,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"seconds":0.045641593998880126,"denied":[],"leftRunning":0,"channel":null,"sessionId":null,"keptFrom":null,"seq":26,"at":1798219776.1189475}
7a0a651e3a0b	27	7a0a651e3a0b-10	{"type":"effect_requested","effectId":"7a0a651e3a0b-10","kind":"breakpoint","title":"Apply the attempt by bob?","externalDispatch":false,"route":"person","place":"3","fingerprint":"1:114cce944c72d2f674820da925965cd0","request":{"kind":"breakpoint","question":"Apply the attempt by bob?\\n\\nIt is shorter.\\n\\ndiff --git a/signed.txt b/signed.txt\\nnew file mode 100644\\nindex 0000000..696fb6b\\n--- /dev/null\\n+++ b/signed.txt\\n@@ -0,0 +1 @@\\n+bob\\n","by":"person"},"location":"best_of.py:41","childRunId":null,"seq":27,"at":1798219776.1219425}
8e11a0f46810	1	\N	{"type":"run_started","runId":"8e11a0f46810","source":{"path":"/tmp/creche-stored/site-packages/creche/_processes/until.py","function":"process","files":{"/tmp/creche-stored/site-packages/creche/_processes/until.py":"\\"\\"\\"Work on a goal until a command really passes.\\"\\"\\"\\n\\nfrom typing import Annotated\\n\\nimport msgspec\\n\\nfrom creche import Agent, Context, Shell\\n\\n\\nclass Inputs(msgspec.Struct):\\n    goal: str  # What to achieve.\\n    check: str  # The command that must pass. Creche runs it, so it cannot be faked.\\n    rounds: Annotated[int, msgspec.Meta(ge=1)] = 10  # The most attempts.\\n\\n\\nasync def process(inputs: Inputs, ctx: Context) -> str:\\n    prompt = f\\"{inputs.goal}\\\\n\\\\nYou are done when `{inputs.check}` passes.\\"\\n    for attempt in range(1, inputs.rounds + 1):\\n        await ctx.task(Agent(prompt, title=f\\"Attempt {attempt}\\"))\\n        result = await ctx.task(Shell(inputs.check, external=True))\\n        if result.ok:\\n            return f\\"`{inputs.check}` passed after attempt {attempt}.\\"\\n        output = (result.stdout + result.stderr)[-4000:]\\n        prompt = f\\"{inputs.goal}\\\\n\\\\n`{inputs.check}` still fails. Fix the cause:\\\\n{output}\\"\\n    raise RuntimeError(f\\"`{inputs.check}` still fails after {inputs.rounds} attempts\\")\\n"}},"inputs":{"goal":"Fix it.","check":"echo check >> \\"$HOME/calls\\"; test -e fixed"},"workspace":"/tmp/creche-stored/project","subprocessSupport":"agent-platform","seed":1157281244062355,"host":null,"adapter":"ann","overlap":false,"budget":{},"ancestors":[],"forkedFrom":null,"driver":1,"seq":1,"at":1798219776.3657053}
8e11a0f46810	2	8e11a0f46810-1	{"type":"effect_requested","effectId":"8e11a0f46810-1","kind":"agent","title":"Attempt 1","externalDispatch":true,"route":"external","place":"1","fingerprint":"1:4e17de96b64ffdddb88013a9f9f0f3a6","request":{"kind":"agent","prompt":"Fix it.\\n\\nYou are done when `echo check >> \\"$HOME/calls\\"; test -e fixed` passes.","title":"Attempt 1"},"location":"until.py:19","childRunId":null,"seq":2,"at":1798219776.4362934}
8e11a0f46810	3	8e11a0f46810-1	{"type":"dispatch_started","effectId":"8e11a0f46810-1","adapter":"ann","seq":3,"at":1798219776.4399178}
8e11a0f46810	4	8e11a0f46810-1	{"type":"effect_resolved","effectId":"8e11a0f46810-1","value":"Done.","adapter":"ann","model":null,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"seconds":0.007034542002656963,"denied":[],"leftRunning":0,"channel":null,"sessionId":null,"keptFrom":null,"seq":4,"at":1798219776.4507604}
8e11a0f46810	5	8e11a0f46810-2	{"type":"effect_requested","effectId":"8e11a0f46810-2","kind":"shell","title":"echo check >> \\"$HOME/calls\\"; test -e fixed","externalDispatch":true,"route":"external","place":"2","fingerprint":"1:598eb0b3200f9340ac8a12ac7b3becdb","request":{"kind":"shell","command":"echo check >> \\"$HOME/calls\\"; test -e fixed","external":true},"location":"until.py:20","childRunId":null,"seq":5,"at":1798219776.4538116}
8e11a0f46810	6	8e11a0f46810-2	{"type":"dispatch_started","effectId":"8e11a0f46810-2","adapter":null,"seq":6,"at":1798219776.4563236}
8e11a0f46810	7	8e11a0f46810-2	{"type":"effect_resolved","effectId":"8e11a0f46810-2","value":{"exitCode":1,"stdout":"","stderr":""},"adapter":null,"model":null,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"seconds":0.004037236998556182,"denied":[],"leftRunning":0,"channel":null,"sessionId":null,"keptFrom":null,"seq":7,"at":1798219776.4640787}
8e11a0f46810	8	8e11a0f46810-3	{"type":"effect_requested","effectId":"8e11a0f46810-3","kind":"agent","title":"Attempt 2","externalDispatch":true,"route":"external","place":"3","fingerprint":"1:11a342ffb658ebac72b209771db48d02","request":{"kind":"agent","prompt":"Fix it.\\n\\n`echo check >> \\"$HOME/calls\\"; test -e fixed` still fails. Fix the cause:\\n","title":"Attempt 2"},"location":"until.py:19","childRunId":null,"seq":8,"at":1798219776.4669852}
8e11a0f46810	9	8e11a0f46810-3	{"type":"dispatch_started","effectId":"8e11a0f46810-3","adapter":"ann","seq":9,"at":1798219776.469398}
8e11a0f46810	10	8e11a0f46810-3	{"type":"effect_failed","effectId":"8e11a0f46810-3","error":{"kind":"failed","message":"ann failed: it exited with code 1. `creche logs` has its output; `retries` makes a task try again.","cause":"crashed"},"channel":null,"sessionId":null,"seq":10,"at":1798219776.4803147}
8e11a0f46810	11	\N	{"type":"run_ending","status":"failed","output":null,"error":"TaskFailed: ann failed: it exited with code 1. `creche logs` has its output; `retries` makes a task try again. (until.py:19)","seq":11,"at":1798219776.4834185}
8e11a0f46810	12	\N	{"type":"run_failed","error":"TaskFailed: ann failed: it exited with code 1. `creche logs` has its output; `retries` makes a task try again. (until.py:19)","seq":12,"at":1798219776.4834514}
eb94a5c953a2	1	\N	{"type":"run_started","runId":"eb94a5c953a2","source":{"path":"/tmp/creche-stored/project/flow.py","function":"process","files":{"/tmp/creche-stored/project/flow.py":"from creche import *\\n\\nasync def process(inputs, ctx):\\n    return [await ctx.task(Agent(prompt)) for prompt in (\\"Begin.\\", \\"Conclude.\\")]\\n"}},"inputs":null,"workspace":"/tmp/creche-stored/project","subprocessSupport":"agent-platform","seed":4150730222818507,"host":null,"adapter":"ann","overlap":false,"budget":{},"ancestors":[],"forkedFrom":null,"driver":1,"seq":1,"at":1798219776.768231}
eb94a5c953a2	2	eb94a5c953a2-1	{"type":"effect_requested","effectId":"eb94a5c953a2-1","kind":"agent","title":"Begin.","externalDispatch":true,"route":"external","place":"1","fingerprint":"1:250bd3d8797a5ed22f649921ca4b09f2","request":{"kind":"agent","prompt":"Begin."},"location":"flow.py:4","childRunId":null,"seq":2,"at":1798219777.0185056}
eb94a5c953a2	3	eb94a5c953a2-1	{"type":"dispatch_started","effectId":"eb94a5c953a2-1","adapter":"ann","seq":3,"at":1798219777.0221725}
eb94a5c953a2	4	eb94a5c953a2-1	{"type":"effect_resolved","effectId":"eb94a5c953a2-1","value":"Done.","adapter":"ann","model":null,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"seconds":0.009538219004753046,"denied":[],"leftRunning":0,"channel":null,"sessionId":null,"keptFrom":null,"seq":4,"at":1798219777.034258}
eb94a5c953a2	5	eb94a5c953a2-2	{"type":"effect_requested","effectId":"eb94a5c953a2-2","kind":"agent","title":"Conclude.","externalDispatch":true,"route":"external","place":"2","fingerprint":"1:02041b8df9ef70e58085f916a73cc25a","request":{"kind":"agent","prompt":"Conclude."},"location":"flow.py:4","childRunId":null,"seq":5,"at":1798219777.0368311}
eb94a5c953a2	6	eb94a5c953a2-2	{"type":"dispatch_started","effectId":"eb94a5c953a2-2","adapter":"ann","seq":6,"at":1798219777.0387735}
eb94a5c953a2	7	eb94a5c953a2-2	{"type":"effect_failed","effectId":"eb94a5c953a2-2","error":{"kind":"failed","message":"ann failed: it exited with code 1. `creche logs` has its output; `retries` makes a task try again.","cause":"crashed"},"channel":null,"sessionId":null,"seq":7,"at":1798219777.0484672}
eb94a5c953a2	8	\N	{"type":"run_ending","status":"failed","output":null,"error":"TaskFailed: ann failed: it exited with code 1. `creche logs` has its output; `retries` makes a task try again. (flow.py:4)","seq":8,"at":1798219777.051045}
eb94a5c953a2	9	\N	{"type":"run_failed","error":"TaskFailed: ann failed: it exited with code 1. `creche logs` has its output; `retries` makes a task try again. (flow.py:4)","seq":9,"at":1798219777.051067}
80c162b4fbe3	1	\N	{"type":"run_started","runId":"80c162b4fbe3","source":{"path":"/tmp/creche-stored/site-packages/creche/_processes/each.py","function":"process","files":{"/tmp/creche-stored/site-packages/creche/_processes/each.py":"\\"\\"\\"Do one task for each of many files or items, a few at a time, and sum up the failures.\\"\\"\\"\\n\\nimport glob\\nimport os\\nfrom typing import Annotated\\n\\nimport msgspec\\n\\nfrom creche import Agent, BudgetExceeded, Context, Shell, TaskFailed\\n\\n\\nclass Inputs(msgspec.Struct):\\n    task: str  # What to do. `{item}` stands for the file or item.\\n    files: str | None = None  # A pattern, such as \\"src/**/*.py\\".\\n    items: list[str] = []  # Anything else, such as names or tickets.\\n    check: str | None = None  # A command that must pass after each, with the item in $ITEM.\\n    agent: str | None = None  # An agent's name. By default, the host does them.\\n    limit: Annotated[int, msgspec.Meta(ge=1)] = 4  # How many at once.\\n\\n\\nclass Summary(msgspec.Struct):\\n    done: int\\n    failed: dict[str, str]\\n\\n\\ndef matching(pattern: str) -> list[str]:\\n    return sorted(filter(os.path.isfile, glob.glob(pattern, recursive=True)))\\n\\n\\nasync def process(inputs: Inputs, ctx: Context) -> Summary:\\n    files = await ctx.step(matching, inputs.files) if inputs.files else []\\n    if not (items := list(dict.fromkeys(inputs.items + files))):\\n        raise ValueError(\\"there is nothing to do: give `items`, or `files` that match something\\")\\n    task = inputs.task if \\"{item}\\" in inputs.task else inputs.task + \\"\\\\n\\\\nDo it for: {item}\\"\\n    failed: dict[str, str] = {}\\n\\n    async def do(item: str) -> None:\\n        try:\\n            await ctx.task(Agent(task.replace(\\"{item}\\", item), title=item, adapter=inputs.agent))\\n            if inputs.check:\\n                await ctx.task(Shell(inputs.check, external=True, check=True, env={\\"ITEM\\": item}))\\n        except BudgetExceeded:\\n            failed[item] = \\"the budget was spent\\"\\n        except TaskFailed as error:\\n            failed[item] = str(error)[:500]\\n\\n    await ctx.parallel(*map(do, items), limit=inputs.limit)\\n    return Summary(len(items) - len(failed), failed)\\n"}},"inputs":{"task":"Do {item}.","items":["a","b","c"],"agent":"ann","limit":1},"workspace":"/tmp/creche-stored/project","subprocessSupport":"agent-platform","seed":225888625527716,"host":null,"adapter":null,"overlap":false,"budget":{},"ancestors":[],"forkedFrom":null,"driver":1,"seq":1,"at":1798219777.3587854}
80c162b4fbe3	2	80c162b4fbe3-1	{"type":"effect_requested","effectId":"80c162b4fbe3-1","kind":"agent","title":"a","externalDispatch":true,"route":"external","place":"1.1.1","fingerprint":"1:28cb71bf7165f2d01d2f0198872edc65","request":{"kind":"agent","prompt":"Do a.","title":"a","adapter":"ann"},"location":"each.py:39","childRunId":null,"seq":2,"at":1798219777.4364996}
80c162b4fbe3	3	80c162b4fbe3-1	{"type":"dispatch_started","effectId":"80c162b4fbe3-1","adapter":"ann","seq":3,"at":1798219777.4403162}
80c162b4fbe3	4	80c162b4fbe3-1	{"type":"effect_resolved","effectId":"80c162b4fbe3-1","value":"Done.","adapter":"ann","model":null,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"seconds":0.0066563169966684654,"denied":[],"leftRunning":0,"channel":null,"sessionId":null,"keptFrom":null,"seq":4,"at":1798219777.4492843}
80c162b4fbe3	5	80c162b4fbe3-2	{"type":"effect_requested","effectId":"80c162b4fbe3-2","kind":"agent","title":"b","externalDispatch":true,"route":"external","place":"1.2.1","fingerprint":"1:154480b415c9c18e92f52911297bc690","request":{"kind":"agent","prompt":"Do b.","title":"b","adapter":"ann"},"location":"each.py:39","childRunId":null,"seq":5,"at":1798219777.451592}
80c162b4fbe3	6	80c162b4fbe3-2	{"type":"dispatch_started","effectId":"80c162b4fbe3-2","adapter":"ann","seq":6,"at":1798219777.453499}
80c162b4fbe3	7	\N	{"type":"run_paused","reason":"it was asked to.","seq":7,"at":1798219777.7600925}
80c162b4fbe3	8	80c162b4fbe3-2	{"type":"attempt_failed","effectId":"80c162b4fbe3-2","error":{"kind":"interrupted","message":"it was stopped"},"key":null,"seq":8,"at":1798219777.7706892}
edf265a756ba	1	\N	{"type":"run_started","runId":"edf265a756ba","source":{"path":"/tmp/creche-stored/site-packages/creche/_processes/review.py","function":"process","files":{"/tmp/creche-stored/site-packages/creche/_processes/review.py":"\\"\\"\\"Have every usable agent review a diff at once, read-only, and merge what they find.\\"\\"\\"\\n\\nimport msgspec\\n\\nfrom creche import Agent, Context, Shell, TaskFailed\\n\\n\\nclass Inputs(msgspec.Struct):\\n    base: str = \\"HEAD\\"  # Review what has changed since this commit.\\n    focus: str = \\"bugs, security and missing tests\\"\\n    agents: list[str] = []  # By default, all that are usable.\\n\\n\\nclass Finding(msgspec.Struct):\\n    file: str\\n    line: int\\n    problem: str\\n\\n\\nclass Findings(msgspec.Struct):\\n    findings: list[Finding]\\n\\n\\nclass Merged(msgspec.Struct, rename=\\"camel\\"):\\n    file: str\\n    line: int\\n    found_by: dict[str, list[str]]  # What each agent said of this line.\\n\\n\\nclass Report(msgspec.Struct):\\n    findings: list[Merged]  # Those that most agents agree on come first.\\n    failed: dict[str, str]  # The agents that gave no review, and why.\\n\\n\\nasync def process(inputs: Inputs, ctx: Context) -> Report:\\n    changed = [\\"git\\", \\"diff\\", \\"--no-color\\", \\"--relative\\", \\"--end-of-options\\", inputs.base, \\"--\\"]\\n    untracked = [\\"git\\", \\"ls-files\\", \\"--others\\", \\"--exclude-standard\\"]\\n    diff, new = [await ctx.task(Shell(c, external=True, check=True)) for c in (changed, untracked)]\\n    if not (diff.stdout or new.stdout):\\n        return Report([], {})\\n    names = inputs.agents or [agent.name for agent in (await ctx.agents()).agents if agent.usable]\\n    prompt = (\\n        f\\"Review this change for {inputs.focus}. Report only real problems, and give each \\"\\n        \\"file's path from this folder.\\\\n\\\\n\\"\\n        f\\"New files, to read:\\\\n{new.stdout[:20_000]}\\\\n{diff.stdout[:200_000]}\\"\\n    )\\n    failed: dict[str, str] = {}\\n\\n    async def review(name: str) -> list[Finding]:\\n        try:\\n            task = Agent(prompt, title=\\"Review\\", adapter=name, access=\\"read\\", output=Findings)\\n            return list((await ctx.task(task)).findings)\\n        except TaskFailed as error:\\n            failed[name] = str(error)\\n            return []\\n\\n    merged: dict[tuple[str, int], Merged] = {}\\n    for name, findings in zip(names, await ctx.parallel(*map(review, names)), strict=True):\\n        for finding in findings:\\n            spot = (finding.file.removeprefix(\\"./\\"), finding.line)\\n            said = merged.setdefault(spot, Merged(*spot, {})).found_by\\n            said.setdefault(name, []).append(finding.problem)\\n    if failed.keys() == set(names):\\n        raise RuntimeError(\\" \\".join(failed.values()) or \\"no agent is usable: see `creche agents`\\")\\n    return Report(sorted(merged.values(), key=lambda m: (-len(m.found_by), m.file, m.line)), failed)\\n"}},"inputs":{"agents":["ann","bob"]},"workspace":"/tmp/creche-stored/project","subprocessSupport":"agent-platform","seed":769210907315300,"host":null,"adapter":null,"overlap":false,"budget":{},"ancestors":[],"forkedFrom":null,"driver":1,"seq":1,"at":1798219778.0496538}
edf265a756ba	2	edf265a756ba-1	{"type":"effect_requested","effectId":"edf265a756ba-1","kind":"shell","title":"git diff --no-color --relative --end-of-options HEAD --","externalDispatch":true,"route":"external","place":"1","fingerprint":"1:03e4c30f2dd80cde64f5d6703c5415e7","request":{"kind":"shell","command":["git","diff","--no-color","--relative","--end-of-options","HEAD","--"],"external":true,"check":true},"location":"review.py:38","childRunId":null,"seq":2,"at":1798219778.1255252}
edf265a756ba	3	edf265a756ba-1	{"type":"dispatch_started","effectId":"edf265a756ba-1","adapter":null,"seq":3,"at":1798219778.1287847}
edf265a756ba	4	edf265a756ba-1	{"type":"effect_resolved","effectId":"edf265a756ba-1","value":{"exitCode":0,"stdout":"diff --git a/a.txt b/a.txt\\nindex 3367afd..3e75765 100644\\n--- a/a.txt\\n+++ b/a.txt\\n@@ -1 +1 @@\\n-old\\n+new\\n","stderr":""},"adapter":null,"model":null,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"seconds":0.006745008002326358,"denied":[],"leftRunning":0,"channel":null,"sessionId":null,"keptFrom":null,"seq":4,"at":1798219778.1376655}
edf265a756ba	5	edf265a756ba-2	{"type":"effect_requested","effectId":"edf265a756ba-2","kind":"shell","title":"git ls-files --others --exclude-standard","externalDispatch":true,"route":"external","place":"2","fingerprint":"1:156f7cd46e3c9aeb9cb90bd94ab9fc8f","request":{"kind":"shell","command":["git","ls-files","--others","--exclude-standard"],"external":true,"check":true},"location":"review.py:38","childRunId":null,"seq":5,"at":1798219778.1403236}
edf265a756ba	6	edf265a756ba-2	{"type":"dispatch_started","effectId":"edf265a756ba-2","adapter":null,"seq":6,"at":1798219778.1425562}
edf265a756ba	7	edf265a756ba-2	{"type":"effect_resolved","effectId":"edf265a756ba-2","value":{"exitCode":0,"stdout":"","stderr":""},"adapter":null,"model":null,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"seconds":0.004690203000791371,"denied":[],"leftRunning":0,"channel":null,"sessionId":null,"keptFrom":null,"seq":7,"at":1798219778.1499214}
edf265a756ba	8	edf265a756ba-3	{"type":"effect_requested","effectId":"edf265a756ba-3","kind":"agent","title":"Review","externalDispatch":true,"route":"external","place":"3.1.1","fingerprint":"1:0b6c80e6c454e6c79f4ca30e4fa6f4b2","request":{"kind":"agent","prompt":"Review this change for bugs, security and missing tests. Report only real problems, and give each file's path from this folder.\\n\\nNew files, to read:\\n\\ndiff --git a/a.txt b/a.txt\\nindex 3367afd..3e75765 100644\\n--- a/a.txt\\n+++ b/a.txt\\n@@ -1 +1 @@\\n-old\\n+new\\n","title":"Review","schema":{"title":"Findings","type":"object","properties":{"findings":{"type":"array","items":{"$ref":"#/$defs/Finding"}}},"required":["findings"],"$defs":{"Finding":{"title":"Finding","type":"object","properties":{"file":{"type":"string"},"line":{"type":"integer"},"problem":{"type":"string"}},"required":["file","line","problem"]}}},"adapter":"ann","access":"read"},"location":"review.py:52","childRunId":null,"seq":8,"at":1798219778.1528213}
edf265a756ba	9	edf265a756ba-4	{"type":"effect_requested","effectId":"edf265a756ba-4","kind":"agent","title":"Review","externalDispatch":true,"route":"external","place":"3.2.1","fingerprint":"1:81d120a623ee42bfffb761c278ff2659","request":{"kind":"agent","prompt":"Review this change for bugs, security and missing tests. Report only real problems, and give each file's path from this folder.\\n\\nNew files, to read:\\n\\ndiff --git a/a.txt b/a.txt\\nindex 3367afd..3e75765 100644\\n--- a/a.txt\\n+++ b/a.txt\\n@@ -1 +1 @@\\n-old\\n+new\\n","title":"Review","schema":{"title":"Findings","type":"object","properties":{"findings":{"type":"array","items":{"$ref":"#/$defs/Finding"}}},"required":["findings"],"$defs":{"Finding":{"title":"Finding","type":"object","properties":{"file":{"type":"string"},"line":{"type":"integer"},"problem":{"type":"string"}},"required":["file","line","problem"]}}},"adapter":"bob","access":"read"},"location":"review.py:52","childRunId":null,"seq":9,"at":1798219778.1528397}
edf265a756ba	10	edf265a756ba-4	{"type":"dispatch_started","effectId":"edf265a756ba-4","adapter":"bob","seq":10,"at":1798219778.154975}
edf265a756ba	11	edf265a756ba-3	{"type":"dispatch_started","effectId":"edf265a756ba-3","adapter":"ann","seq":11,"at":1798219778.1549861}
edf265a756ba	12	edf265a756ba-3	{"type":"effect_resolved","effectId":"edf265a756ba-3","value":{"findings":[{"file":"a.txt","line":1,"problem":"Odd."}]},"adapter":"ann","model":null,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"seconds":0.012628128999494947,"denied":[],"leftRunning":0,"channel":null,"sessionId":null,"keptFrom":null,"seq":12,"at":1798219778.170577}
\.


--
-- Data for Name: format; Type: TABLE DATA; Schema: creche; Owner: -
--

COPY creche.format (version) FROM stdin;
1
\.


--
-- Data for Name: mail; Type: TABLE DATA; Schema: creche; Owner: -
--

COPY creche.mail (id, recipient, body) FROM stdin;
\.


--
-- Data for Name: offers; Type: TABLE DATA; Schema: creche; Owner: -
--

COPY creche.offers (effect, queue, needs, since, number, open, claimant, reserved, body) FROM stdin;
\.


--
-- Data for Name: owners; Type: TABLE DATA; Schema: creche; Owner: -
--

COPY creche.owners (root, owner, portable) FROM stdin;
33c0409ffb75	0	t
786f2fc3513e	0	t
7a0a651e3a0b	0	t
80c162b4fbe3	0	t
edf265a756ba	0	t
\.


--
-- Data for Name: runs; Type: TABLE DATA; Schema: creche; Owner: -
--

COPY creche.runs (id, root, workspace, status, finished, started, updated, summary) FROM stdin;
edf265a756ba	edf265a756ba	/tmp/creche-stored/project	running	0	1798219778.0496538	1798219778.170577	{"runId":"edf265a756ba","process":"review","status":"running","workspace":"/tmp/creche-stored/project","startedAt":1798219778.0496538,"updatedAt":1798219778.170577,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"sessionId":null,"parentId":null}
33c0409ffb75	33c0409ffb75	/tmp/creche-stored/project	waiting	0	1798219772.916179	1798219773.6764076	{"runId":"33c0409ffb75","process":"until","status":"waiting","workspace":"/tmp/creche-stored/project","startedAt":1798219772.916179,"updatedAt":1798219773.6764076,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"sessionId":"until","parentId":null}
786f2fc3513e	786f2fc3513e	/tmp/creche-stored/project	waiting	0	1798219774.1614356	1798219775.268146	{"runId":"786f2fc3513e","process":"ship","status":"waiting","workspace":"/tmp/creche-stored/project","startedAt":1798219774.1614356,"updatedAt":1798219775.268146,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"sessionId":"ship","parentId":null}
8e11a0f46810	8e11a0f46810	/tmp/creche-stored/project	failed	1	1798219776.3657053	1798219776.4834514	{"runId":"8e11a0f46810","process":"until","status":"failed","workspace":"/tmp/creche-stored/project","startedAt":1798219776.3657053,"updatedAt":1798219776.4834514,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"sessionId":null,"parentId":null}
80c162b4fbe3	80c162b4fbe3	/tmp/creche-stored/project	paused	0	1798219777.3587854	1798219777.7706892	{"runId":"80c162b4fbe3","process":"each","status":"paused","workspace":"/tmp/creche-stored/project","startedAt":1798219777.3587854,"updatedAt":1798219777.7706892,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"sessionId":null,"parentId":null}
7a0a651e3a0b	7a0a651e3a0b	/tmp/creche-stored/project	waiting	0	1798219775.74429	1798219776.1219425	{"runId":"7a0a651e3a0b","process":"best_of","status":"waiting","workspace":"/tmp/creche-stored/project","startedAt":1798219775.74429,"updatedAt":1798219776.1219425,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"sessionId":null,"parentId":null}
eb94a5c953a2	eb94a5c953a2	/tmp/creche-stored/project	failed	1	1798219776.768231	1798219777.051067	{"runId":"eb94a5c953a2","process":"flow","status":"failed","workspace":"/tmp/creche-stored/project","startedAt":1798219776.768231,"updatedAt":1798219777.051067,"cost":{"usd":null,"inputTokens":null,"outputTokens":null,"cachedTokens":null,"estimated":false},"sessionId":null,"parentId":null}
\.


--
-- Data for Name: sessions; Type: TABLE DATA; Schema: creche; Owner: -
--

COPY creche.sessions (id, body) FROM stdin;
until	{"id":"until","host":"generic","manners":{"toolPrefix":"","supportsBlock":true,"maxReasonChars":9000,"blockCap":null,"capResetsOnWork":true,"showsMessages":true},"runId":"33c0409ffb75","interrupted":false,"letGo":false,"told":[],"queues":[],"capabilities":[],"claims":false,"ended":false}
ship	{"id":"ship","host":"generic","manners":{"toolPrefix":"","supportsBlock":true,"maxReasonChars":9000,"blockCap":null,"capResetsOnWork":true,"showsMessages":true},"runId":"786f2fc3513e","interrupted":false,"letGo":false,"told":[],"queues":[],"capabilities":[],"claims":false,"ended":false}
\.


--
-- Name: mail_id_seq; Type: SEQUENCE SET; Schema: creche; Owner: -
--

SELECT pg_catalog.setval('creche.mail_id_seq', 1, false);


--
-- Name: events events_pkey; Type: CONSTRAINT; Schema: creche; Owner: -
--

ALTER TABLE ONLY creche.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (run, seq);


--
-- Name: mail mail_pkey; Type: CONSTRAINT; Schema: creche; Owner: -
--

ALTER TABLE ONLY creche.mail
    ADD CONSTRAINT mail_pkey PRIMARY KEY (id);


--
-- Name: offers offers_pkey; Type: CONSTRAINT; Schema: creche; Owner: -
--

ALTER TABLE ONLY creche.offers
    ADD CONSTRAINT offers_pkey PRIMARY KEY (effect);


--
-- Name: owners owners_pkey; Type: CONSTRAINT; Schema: creche; Owner: -
--

ALTER TABLE ONLY creche.owners
    ADD CONSTRAINT owners_pkey PRIMARY KEY (root);


--
-- Name: runs runs_pkey; Type: CONSTRAINT; Schema: creche; Owner: -
--

ALTER TABLE ONLY creche.runs
    ADD CONSTRAINT runs_pkey PRIMARY KEY (id);


--
-- Name: sessions sessions_pkey; Type: CONSTRAINT; Schema: creche; Owner: -
--

ALTER TABLE ONLY creche.sessions
    ADD CONSTRAINT sessions_pkey PRIMARY KEY (id);


--
-- Name: offers_by_age; Type: INDEX; Schema: creche; Owner: -
--

CREATE INDEX offers_by_age ON creche.offers USING btree (queue, since, number);


--
-- Name: offers_by_claimant; Type: INDEX; Schema: creche; Owner: -
--

CREATE INDEX offers_by_claimant ON creche.offers USING btree (claimant);


--
-- Name: owners_by_owner; Type: INDEX; Schema: creche; Owner: -
--

CREATE INDEX owners_by_owner ON creche.owners USING btree (owner);


--
-- Name: runs_by_start; Type: INDEX; Schema: creche; Owner: -
--

CREATE INDEX runs_by_start ON creche.runs USING btree (started);


--
-- Name: runs_unfinished; Type: INDEX; Schema: creche; Owner: -
--

CREATE INDEX runs_unfinished ON creche.runs USING btree (root) WHERE (finished = 0);


--
-- PostgreSQL database dump complete
--

\unrestrict swxUfP19JGMuODl6oG6J6SLPsCiKDnXTEjC81Y9SIXW3E8u0t2njRkn1omKenGs

