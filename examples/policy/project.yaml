# Put it in force with `plangate configure project.yaml`. It takes the place of the project file that you have.
policies: ./policy
checks:
  deletions: {level: approval, maximum: 3}
