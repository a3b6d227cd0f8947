"""The experiments of the CGDT and IGGI papers, which scripts/papers runs."""
