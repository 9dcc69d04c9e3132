name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      # .ci/run calls python3.10 and python3.12 by name. The last one listed is python3.
      - uses: actions/setup-python@v5
        with:
          python-version: |
            3.10
            3.12
            3.11
      - run: .ci/run
