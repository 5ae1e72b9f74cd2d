apiVersion: v2
name: platform
version: 1.2.0
description: Ray and Feast with no TLS, for the tests of Helm.
