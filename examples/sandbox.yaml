# A highly available cluster on this computer, in light hosts under runc. `npm start` applies it.
apiVersion: bootkeel/v1
kind: Cluster
name: sandbox
platform:
  type: sandbox
machines:
  - { name: c1, role: control-plane }
  - { name: c2, role: control-plane }
  - { name: c3, role: control-plane }
pools:
  - { name: worker, role: worker, count: 2 }
