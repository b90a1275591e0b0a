apiVersion: v2
name: watershed
description: Audits language models for watermarked training data.
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
