"""The movie algorithms, a module or package for each family. `recommendare.models.registry` lists them."""
