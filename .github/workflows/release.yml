name: Release
on:
  push: {tags: ["v*"]}
permissions:
  contents: write
  packages: write
jobs:
  release:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    steps:
    - uses: actions/checkout@v5
      with: {fetch-depth: 0, persist-credentials: false}
    - uses: ./.github/actions/setup
    - run: make test test-dist dist
    - run: sudo env "PATH=$PATH" make test-node
    - run: make push
      env:
        REGISTRY_USER: ${{ github.actor }}
        REGISTRY_PASSWORD: ${{ github.token }}
    - run: gh release create "$GITHUB_REF_NAME" dist/*.tar.gz dist/nebula-agent-amd64 dist/checksums.txt --generate-notes --verify-tag
      env:
        GH_TOKEN: ${{ github.token }}
