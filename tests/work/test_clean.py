"""`Clean`: who is told of a stray, and whose word lets it stay."""

from creche import Agent, Answer, Stray
from creche.testing import InTurn
from creche.work import Clean, Passes, Reviewed, Shared, Work, land
from tests.work.stage import EDIT, IDLE, TASK, Round, ending, lacking, questions, steps, titled

GATES = (Clean(), Passes("pytest"), Reviewed())
KEY = Stray("secret", "price.py", "STRIPE_KEY", (3,))
PACKAGES = Stray("installed", "web/node_modules/")
LOST = Stray("ignored", "web/lib/format.js")
INSTALL = Round(writes=("price.py", "web/node_modules/pad/index.js"))


def landing(stage, *rounds, strays, **script):
    async def process(inputs, ctx):
        work = Work(ctx, Agent(TASK), rounds=1, worktree=await ctx.worktree())
        return await land(work, GATES, "night", "Round prices")

    stage.folder.writes = []
    script["changes"] = ["price.py"]
    return stage.run(process, *rounds, strays=strays, **script)


def test_the_author_is_told_before_any_check_and_at_no_cost_in_rounds(stage):
    found = InTurn([KEY, PACKAGES, LOST], [])
    run = stage.play(GATES, INSTALL, EDIT, most=1, strays=found)

    assert steps(run) == ["Implement", "Clean up", "pytest", "Review"]
    [told] = titled(run, "Clean up")
    names = ("(STRIPE_KEY) is in price.py: line 3", PACKAGES.path, LOST.path)
    assert not lacking(told.prompt, *names, "If you cannot, add it to `.gitignore`")
    assert ending(run) == "accepted" and not run.warnings


def test_what_the_author_did_not_write_in_the_persons_folder_is_not_held_against_it(stage):
    run = stage.play(GATES, EDIT, strays=[PACKAGES, Stray("env", ".env")])

    assert steps(run) == ["Implement", "pytest", "Review"]


def test_junk_that_stays_goes_to_the_reviewer_or_else_is_a_warning(stage):
    run = stage.play(GATES, INSTALL, IDLE, strays=[PACKAGES])
    assert "Installed packages: web/node_modules/" in titled(run, "Review")[0].prompt
    assert not run.warnings

    run = stage.play(GATES[:2], INSTALL, IDLE, strays=[PACKAGES])
    assert ending(run) == "accepted" and PACKAGES.path in run.warnings[0]


def test_an_author_who_keeps_making_new_junk_is_not_paid_for_ever(hostless):
    found = InTurn(*([Stray("leftover", f"{n}.orig")] for n in range(4)))
    rounds = [Round(writes=(f"{n}.orig",)) for n in range(4)]

    assert ending(hostless.play(GATES, *rounds, strays=found)) == "accepted"


def test_a_secret_that_stays_needs_the_person_whatever_the_reviewer_says(stage):
    run = stage.play(GATES, EDIT, IDLE, strays=[KEY], person=[False])

    [question] = questions(run)
    assert question.request.by == "person" and "STRIPE_KEY" in question.prompt
    assert ending(run) == "declined"
    assert "A secret is in price.py" in titled(run, "Review")[0].prompt


def test_a_cache_in_a_worktree_is_deleted_and_costs_no_call(hostless):
    run = landing(hostless, EDIT, strays=InTurn([Stray("cache", "__pycache__/")], []))

    assert not titled(run, "Clean up")
    assert titled(run, "worktree: restore")[0].request.without == ["__pycache__/"]


def test_the_persons_word_is_passed_on_to_the_landing_and_covers_no_second_key(hostless):
    moved = Stray("secret", "price.py", "STRIPE_KEY", (9,))
    second = Stray("secret", "price.py", "STRIPE_KEY", (9, 10))
    more = Answer(approved=True, feedback="Add a comment.")
    found = InTurn([KEY], [KEY], [moved], [second], [second])
    rounds = (EDIT, IDLE, EDIT, EDIT, IDLE)
    approval = {"approved": True, "findings": []}
    review = [approval, {"approved": True, "findings": ["Untested."]}, approval]
    run = landing(hostless, *rounds, strays=found, person=[more, True], review=review)

    assert len(questions(run)) == 2
    assert titled(run, "worktree: land")[0].request.allow_secrets == ["price.py"]


def test_in_a_worktree_creche_deletes_the_junk_that_the_report_does_not_keep(hostless):
    orig = Stray("leftover", "my price.py.orig")
    says = "I may not delete `my price.py.orig`.\n- **Keep:** `web/node_modules`, because asked."
    found = InTurn([PACKAGES, orig], [PACKAGES, orig], [PACKAGES])
    run = landing(hostless, INSTALL, Round(says, writes=()), strays=found)

    deleted = [effect.request.without for effect in titled(run, "worktree: restore")]
    assert list(filter(None, deleted)) == [[orig.path]]
    assert PACKAGES.path in titled(run, "Review")[0].prompt


def test_a_path_is_not_kept_for_being_part_of_one_that_is(hostless):
    envs = [Stray("env", ".env"), Stray("env", "api/.env")]
    says = "Keep: .env.example and ./api/.env."
    run = landing(hostless, EDIT, Round(says, writes=()), strays=InTurn(envs, envs, envs[1:]))

    deleted = [effect.request.without for effect in titled(run, "worktree: restore")]
    assert list(filter(None, deleted)) == [[".env"]]


def test_ignored_source_is_looked_for_before_every_update_that_follows_a_round(hostless):
    moved_on = {"worktree: land": InTurn(None, "c0ffee")}
    conflict = {"worktree: update": InTurn([], ["price.py"], [])}
    found = InTurn([], [LOST], [])
    run = landing(hostless, EDIT, EDIT, EDIT, strays=found, **moved_on, **conflict)

    wanted = ("strays", "worktree: update", "Resolve conflicts", "Clean up")
    assert [title for title in run.titles if title in wanted] == [
        *("strays", "worktree: update", "worktree: update", "Resolve conflicts"),
        *("strays", "Clean up", "strays", "worktree: update"),
    ]


def test_deferred_work_puts_its_secret_in_the_offer(hostless):
    async def process(inputs, ctx):
        work = Work(ctx, Agent(TASK))
        await work.satisfy([Clean()], defer=True)
        await work.offer("Apply it?")

    [question] = questions(hostless.run(process, EDIT, IDLE, strays=[KEY], person=[True]))
    assert not lacking(question.prompt, "Apply it?", "STRIPE_KEY")


def test_works_in_one_folder_ask_about_a_secret_once(hostless):
    async def process(inputs, ctx):
        shared = Shared(await ctx.checkpoint())
        for name in "ab":
            await Work(ctx, Agent(TASK), name=name, shared=shared).satisfy([Clean()])

    run = hostless.run(process, EDIT, IDLE, EDIT, strays=[KEY], person=[True])
    assert run.status == "completed" and len(questions(run)) == 1
