"""The benchmark: `main` lists the measures, and each other module makes some of them."""
