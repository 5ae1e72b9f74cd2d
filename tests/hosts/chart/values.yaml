image: rayproject/ray:2.61.0
workers: 1
feast: false
notes: {}
