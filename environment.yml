# From the repository's root: micromamba create -f environment.yml
# The dependencies are listed once, in pyproject.toml.
name: vlbias
channels:
  - conda-forge
dependencies:
  - python=3.11
  - pip
  - pip:
      - --editable .[lab]
