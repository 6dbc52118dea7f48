"""How the programs show records to people and agents. It uses public names only."""
