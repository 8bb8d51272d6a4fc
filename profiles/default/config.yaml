# Snakemake applies this to every run, beside any --profile.
rerun-incomplete: true  # what a killed run left half done is made again
keep-going: true        # one failed job does not stop those that do not need it
scheduler: greedy
