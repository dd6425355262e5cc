"""Times Kiln beside its peers. Run it as `./dev bench`."""
