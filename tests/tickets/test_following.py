"""Which list a run finds when it reads again, after the person has switched branches."""

from pathlib import Path

from creche.tickets import locate_list, reread_tickets


def test_edits_on_a_new_branch_count_until_it_has_another_list_committed(sh):
    sh("echo '- A' > TODO.md; git add TODO.md; git commit -qm List")
    source = locate_list("TODO.md")

    sh("git switch -qc feature")
    Path("TODO.md").write_text("- A\n- B")
    assert len(reread_tickets(source).tickets) == 2

    sh("git commit -qam Theirs")
    assert "another branch" in reread_tickets(source)
