"""What asv tracks from commit to commit, on synthetic data that is quick to make.

asv imports this folder by itself, with only the packages in asv.conf.json. It runs it on older commits
too, so it uses public names alone. The races in bench/workloads take their inputs from here.
"""
