- topology: all
  flat: true
- topology: leaves
  cluster_default: true
  tree:
    switches:
      - switch: spine
        children: leaf[1-2]
      - switch: leaf1
        nodes: hpc-[05-07]
      - switch: leaf2
        nodes: hpc-[08-10]
