"""What shortens CCP and EM: `leap` guesses where their steps will end, by the other modules here."""
