# For --sdm conda. Steps load senselens itself from beside the Snakefile, so this holds only their libraries.
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - pip
  - pip:
      - accelerate==1.16.0
