# What the other tests cannot reach: upstream's own servers and programs, Ubuntu, cgroup v2 and arm64.
name: upstream
on:
  workflow_dispatch:
  schedule:
    - cron: "17 3 * * 1"
permissions:
  contents: read
jobs:
  cluster:
    name: ${{ matrix.minor }}, ${{ matrix.platform }}, ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 300
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
        minor: ["1.35", "1.36", "1.37"]
        # With ssh, the runner is the one machine. Conformance needs two workers, which the sandbox gives.
        platform: [ssh, sandbox]
    env:
      MINOR: ${{ matrix.minor }}
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - name: Install Bootkeel
        run: |
          npm ci
          npm link
          mkdir run

      - name: Describe a sandbox
        if: matrix.platform == 'sandbox'
        working-directory: run
        run: |
          sudo apt-get update
          sudo apt-get install --yes slirp4netns
          cat > cluster.yaml <<END
          apiVersion: bootkeel/v1
          kind: Cluster
          name: test
          kubernetes: {version: "$MINOR", source: upstream}
          platform: {type: sandbox}
          machines: [{name: c1, role: control-plane}, {name: w1, role: worker}, {name: w2, role: worker}]
          END
      - name: Describe the runner as a machine
        if: matrix.platform == 'ssh'
        working-directory: run
        run: |
          sudo systemctl stop docker.socket docker containerd
          sudo systemctl start ssh
          chmod go-w ~
          mkdir -p ~/.ssh
          ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/id_ed25519
          cat ~/.ssh/id_ed25519.pub >> ~/.ssh/authorized_keys
          ADDRESS=$(hostname -I | cut -d ' ' -f 1)
          cat > cluster.yaml <<END
          apiVersion: bootkeel/v1
          kind: Cluster
          name: test
          kubernetes: {version: "$MINOR", source: upstream}
          platform: {type: ssh, ssh: {user: runner}}
          machines: [{name: c1, role: control-plane, address: $ADDRESS}]
          network: {encapsulation: vxlan}
          preflight: {waive: [containerd]} # Bootkeel's takes the place of Docker's
          END

      - name: Install the minor version before
        working-directory: run
        run: |
          echo "kubernetes: {version: \"1.$((${MINOR#1.} - 1))\"}" > before.yaml
          bootkeel apply --yes -f cluster.yaml -f before.yaml
          bootkeel check -f cluster.yaml -f before.yaml
      - name: Upgrade
        working-directory: run
        run: |
          bootkeel apply --yes
          bootkeel check

      - uses: actions/setup-go@v5
        if: matrix.platform == 'sandbox'
        with:
          go-version: stable
          cache: false
      - name: Run the conformance suite
        if: matrix.platform == 'sandbox'
        working-directory: run
        run: |
          bootkeel kubeconfig --merge
          go run sigs.k8s.io/hydrophone@v0.7.0 --conformance --output-dir .

      - name: Install afresh
        working-directory: run
        run: |
          bootkeel destroy --yes
          bootkeel apply --yes
          bootkeel check

      - name: Gather logs
        if: failure()
        working-directory: run
        run: bootkeel gather --out logs.tar.gz
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: ${{ matrix.minor }}-${{ matrix.platform }}-${{ matrix.runner }}
          path: |
            run/test.lock
            run/e2e.log
            run/junit_01.xml
            run/logs.tar.gz
