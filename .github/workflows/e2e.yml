name: End-to-end
on:
  pull_request:
  push: {branches: [main]}
permissions:
  contents: read
jobs:
  e2e:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
    - uses: actions/checkout@v5
      with: {fetch-depth: 0, persist-credentials: false}
    - uses: ./.github/actions/setup
    - run: make test-e2e test-dist
  node:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
    - uses: actions/checkout@v5
      with: {fetch-depth: 0, persist-credentials: false}
    - uses: ./.github/actions/setup
    - run: sudo env "PATH=$PATH" make test-node
