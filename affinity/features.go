package affinity

import v1 "k8s.io/api/core/v1"

// features are the ones that a pod can need a node to list in status.declaredFeatures.
type features struct{ restartAll, hostNetworkUsers, bindMountOptions bool }

func featuresOf(pod *v1.Pod) features {
	spec := &pod.Spec
	f := features{hostNetworkUsers: spec.HostNetwork && spec.HostUsers != nil && !*spec.HostUsers}
	for _, list := range [...][]v1.Container{spec.InitContainers, spec.Containers} {
		for i := range list {
			c := &list[i]
			for j := range c.RestartPolicyRules {
				f.restartAll = f.restartAll || c.RestartPolicyRules[j].Action == v1.ContainerRestartRuleActionRestartAllContainers
			}
			// With default feature gates the API server drops these options on creation.
			for j := 0; stored(pod) && j < len(c.VolumeMounts); j++ {
				f.bindMountOptions = f.bindMountOptions || len(c.VolumeMounts[j].BindMountOptions) > 0
			}
		}
	}
	return f
}

func (f features) names() (sorted []string) {
	if f.restartAll {
		sorted = append(sorted, "RestartAllContainersOnContainerExits")
	}
	if f.hostNetworkUsers {
		sorted = append(sorted, "UserNamespacesHostNetworkSupport")
	}
	if f.bindMountOptions {
		sorted = append(sorted, "VolumeBindMountOptions")
	}
	return sorted
}
