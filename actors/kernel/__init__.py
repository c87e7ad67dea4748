"""What every actor is made of: mailboxes and supervision."""
