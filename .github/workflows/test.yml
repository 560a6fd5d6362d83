name: Test
on:
  pull_request:
  push: {branches: [main]}
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
    - uses: actions/checkout@v5
      with: {fetch-depth: 0, persist-credentials: false}
    - uses: ./.github/actions/setup
    - run: make test-integration
