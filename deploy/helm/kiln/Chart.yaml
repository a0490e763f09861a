apiVersion: v2
name: kiln
description: A compiler as a service, from MLIR to NVIDIA, AMD, Vulkan and CPU code
type: application
version: 0.1.0
# The image has no `sleep`, so pods need the kubelet's own.
kubeVersion: ">=1.30.0-0"
