"""Class maps, profiles, memberships and the automaton of any model."""
