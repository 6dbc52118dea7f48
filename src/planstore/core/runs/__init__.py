"""The run ledger: what a task's next claimant needs in order to carry on."""
