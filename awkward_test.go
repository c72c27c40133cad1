package flowsched_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	v1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"pgregory.net/rapid"

	"github.com/flowsched/flowsched"
	"github.com/flowsched/flowsched/gang"
)

func requirement(key string, operator metav1.LabelSelectorOperator, values ...string) metav1.LabelSelectorRequirement {
	return metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: values}
}

// avoiding keeps a pod off the hosts of the pods that meet some requirements.
func avoiding(p podBuilder, all ...metav1.LabelSelectorRequirement) podBuilder {
	return p.apart("", host).edit(func(p *v1.Pod) {
		p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector = &metav1.LabelSelector{MatchExpressions: all}
	})
}

// awkward returns batches for n nodes that defeat the grouping of pods or of nodes, or
// that ask much of repair and preemption.
func awkward(n int) map[string]func() fixtures {
	each := func(count int, build func(i int) fixture) (list fixtures) {
		for i := range count {
			list = append(list, build(i))
		}
		return list
	}
	name := func(prefix string, i int) string { return fmt.Sprint(prefix, "-", i) }
	nodes := func() fixtures {
		return each(n, func(i int) fixture {
			return node(name("n", i), 16).has(v1.ResourceMemory, 1<<20).label(rack, name("r", i/20)).label(zone, name("z", i%3))
		})
	}
	sized := func(prefix string, i int) podBuilder { // nearly every one differently
		return pod(name(prefix, i), int64(1+i%7)).asks(v1.ResourceMemory, int64(1+i*7919%(1<<19))).created(i)
	}
	full := func() fixtures {
		return each(8*n, func(i int) fixture {
			return pod(name(name("old", i%50), i), 2).priority(int32(i % 5)).on(name("n", i%n))
		})
	}
	pods := func(count int, build func(i int) fixture) func() fixtures {
		return func() fixtures { return fixtures{nodes(), each(count, build)} }
	}
	app := func(i int) string { return name("app", i%(n/5)) }
	pairs := func(key string) func() fixtures {
		return pods(2*n, func(i int) fixture {
			return fixtures{pod(name(name("db", i), 0), 2), pod(name(name("web", i), 0), 1).likes(50, name("db", i), key)}
		})
	}
	disks := func(match func(i int, pv *v1.PersistentVolume, claim *v1.PersistentVolumeClaim)) func() fixtures {
		return func() fixtures {
			return fixtures{nodes(), localClass(), each(2*n, func(i int) fixture {
				pv, user := localVolume(name("disk", i), name("n", i*7%n), 1), claiming(pod(name(app(i), i), 1), 1)
				match(i, pv.objects()[0].(*v1.PersistentVolume), user.objects()[1].(*v1.PersistentVolumeClaim))
				return fixtures{pv, user}
			})}
		}
	}
	teams := func(ofRunning, ofPending func(i int) int) func() fixtures {
		return func() fixtures {
			all := fixtures{nodes(), each(200, func(i int) fixture { return raw{&gang.Queue{ObjectMeta: metav1.ObjectMeta{Name: name("q", i)}}} })}
			for i, old := range full() {
				all = append(all, old.(podBuilder).label(gang.QueueLabel, name("q", ofRunning(i))))
			}
			return append(all, each(n, func(i int) fixture {
				return urgent(pod(name(app(i), i), 3)).apart(app(i), host).label(gang.QueueLabel, name("q", ofPending(i)))
			}))
		}
	}
	return map[string]func() fixtures{
		"a plain batch to compare with": pods(10*n, func(i int) fixture { return pod(name(app(i), i), 1).created(i) }),
		"pinned among others": func() fixtures {
			return fixtures{nodes(), each(n, func(i int) fixture { return pod(name("daemon", i), 1).selects(host, name("n", i)) }),
				each(2*n, func(i int) fixture { return pod(name(app(i), i), int64(1+i%5)).apart(app(i), host) })}
		},
		"each with its own nodes": pods(2*n, func(i int) fixture {
			return pod(name("p", i), 8).requires(host, name("n", i%n), name("n", i*7%n), name("n", i*13%n))
		}),
		"all different and too many": pods(6*n, func(i int) fixture { return sized("p", i) }),
		"each its own priority":      pods(6*n, func(i int) fixture { return pod(name("p", i), int64(1+i%7)).priority(int32(i)) }),
		"far too many":               pods(30*n, func(i int) fixture { return pod(name("p", i), int64(1+i%7)).created(i) }),
		"spread by host":             pods(4*n, func(i int) fixture { return pod(name("web", i), 1).spreads(host, v1.DoNotSchedule) }),
		"apart by host":              pods(2*n, func(i int) fixture { return pod(name("web", i), 1).apart("web", host) }),
		"different under one rule":   pods(2*n, func(i int) fixture { return sized("web", i).spreads(zone, v1.DoNotSchedule) }),
		"together by host":           pods(4*n, func(i int) fixture { return pod(name(app(i), i), 1).near(app(i), host) }),
		"drawn together":             pods(2*n, func(i int) fixture { return pod(name(app(i), i), 1).likes(1, app(i), host).likes(1, app(i+1), rack) }),
		"task classes": pods(2*n, func(i int) fixture {
			return sized("p", i).label("taskType", []string{"Sheep", "Rabbit", "Devil", "Turtle"}[i%4])
		}),
		"nominated": pods(n, func(i int) fixture {
			return sized("p", i).edit(func(p *v1.Pod) { p.Status.NominatedNodeName = name("n", i*i%n) })
		}),
		"many small gangs": pods(n, func(i int) fixture {
			g := name("g", i)
			return fixtures{group(g, 2, i).edit(func(g *gang.Group) { g.Preferred = []string{rack, host} }), replicas(3, g, int64(3+i%6), in(g)), sized("single", i)}
		}),
		"one gang of different members": func() fixtures {
			return fixtures{nodes(), group("g", n/2, 0).edit(preferRack), each(n/2, func(i int) fixture { return sized("m", i).gang("g") })}
		},
		"spread with a full zone": func() fixtures {
			return fixtures{nodes(), node("tiny", 1).label(zone, "z-3"), each(2*n, func(i int) fixture {
				return sized(app(i), i).spreads(zone, v1.DoNotSchedule).priority(int32(i % 3))
			})}
		},
		"different and apart": pods(2*n, func(i int) fixture { return sized("web", i).apart("web", host) }),
		"a chain of partners": func() fixtures {
			return fixtures{nodes(), pod(name("link", n/5)+"-0", 1).on("n-0"), each(n, func(i int) fixture {
				return pod(name(name("link", i/5), i), 1).near(name("link", i/5+1), zone).created(i)
			})}
		},
		"pinned among spread": func() fixtures {
			return fixtures{nodes(), each(n, func(i int) fixture { return pod(name("daemon", i), 1).selects(host, name("n", i)) }),
				each(2*n, func(i int) fixture { return pod(name(app(i), i), 1).spreads(zone, v1.DoNotSchedule) })}
		},
		"local volumes too few": func() fixtures {
			return fixtures{nodes(), localClass(), each(2*n, func(i int) fixture { return localVolume(name("disk", i), name("n", i%n), int64(1+i%3)) }),
				each(3*n, func(i int) fixture { return claiming(pod(name(app(i), i), 1).apart(app(i), host), int64(1+i%(n/5)%2)) })}
		},
		"local volumes of all sizes": func() fixtures {
			return fixtures{nodes(), localClass(), each(2*n, func(i int) fixture { return localVolume(name("disk", i), name("n", i%n), int64(1+i*7%n)) }),
				each(2*n, func(i int) fixture { return claiming(pod(name(app(i), i), 1), int64(1+i%n)) })}
		},
		"local volumes picked by label": disks(func(i int, pv *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) {
			pv.Labels, claim.Spec.Selector = map[string]string{"app": name("owner", i)}, appSelector(name("owner", i))
		}),
		"local volumes set aside": disks(func(_ int, pv *v1.PersistentVolume, claim *v1.PersistentVolumeClaim) {
			pv.Spec.ClaimRef = &v1.ObjectReference{Namespace: claim.Namespace, Name: claim.Name}
		}),
		"local volumes by threes": func() fixtures {
			return fixtures{nodes(), localClass(), each(4*n, func(i int) fixture { return localVolume(name("disk", i), name("n", i%n), 1) }), each(2*n, func(i int) fixture {
				p := pod(name(app(i), i), 1)
				return fixtures{p, each(3, func(j int) fixture {
					mount := pod(name(p.Name, j), 0)
					claim := claiming(mount, 1).objects()[1]
					p.Spec.Volumes = append(p.Spec.Volumes, v1.Volume{Name: name("data", j), VolumeSource: mount.Spec.Volumes[0].VolumeSource})
					return raw{claim}
				})}
			})}
		},
		"crossing ties": func() fixtures {
			pair := func(app, key string) fixtures {
				return replicas(2, app, 1, func(p podBuilder) podBuilder { return p.label("tier", "x").near(app, key) })
			}
			return fixtures{nodes(), pair("a", host), pair("b", rack), pair("c", zone), replicas(n, "db", 1, func(p podBuilder) podBuilder {
				return p.label("tier", "x").apart("", host).edit(func(p *v1.Pod) {
					p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].LabelSelector.MatchLabels = map[string]string{"tier": "x"}
				})
			})}
		},
		"evicting": func() fixtures {
			return fixtures{nodes(), full(), each(n, func(i int) fixture {
				return urgent(pod(name(name("new", i%20), i), int64(1+i%20%7))).spreads(zone, v1.DoNotSchedule)
			})}
		},
		"evicting for all different": func() fixtures {
			return fixtures{nodes(), full(), each(n, func(i int) fixture { return urgent(sized("new", i)) })}
		},
		"evicting for hopeless gangs": func() fixtures {
			return fixtures{nodes(), full(), urgent(pod("single", 1)), each(n/10, func(i int) fixture {
				g := name("g", i)
				return fixtures{group(g, 10, i), replicas(9, g, 2, urgent, in(g)), urgent(pod(g, 20)).gang(g)}
			})}
		},
		"a host for each job": pods(4*n, func(i int) fixture {
			job := name("job", i/3)
			return avoiding(pod(name(job, i), 1).near(job, host), requirement("app", metav1.LabelSelectorOpExists), requirement("app", metav1.LabelSelectorOpNotIn, job))
		}),
		"a host for each tenant beside agents": func() fixtures {
			return fixtures{nodes(), each(3*n, func(i int) fixture { return pod(name("agent", i), 1).on(name("n", i%n)) }), each(2*n, func(i int) fixture {
				return avoiding(pod(name(app(i), i), 2), requirement("app", metav1.LabelSelectorOpNotIn, app(i), "agent"))
			})}
		},
		"a rack for each tenant": pods(4*n, func(i int) fixture {
			tenant := name("tenant", i%(n/25))
			return avoiding(pod(name(tenant, i), 2), requirement("app", metav1.LabelSelectorOpNotIn, tenant)).edit(func(p *v1.Pod) {
				p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].TopologyKey = rack
			})
		}),
		"drawn to all but their own": pods(4*n, func(i int) fixture {
			return pod(name(app(i), i), 1).likes(10, "", host).edit(func(p *v1.Pod) {
				term := &p.Spec.Affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution[0].PodAffinityTerm
				term.LabelSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{requirement("app", metav1.LabelSelectorOpNotIn, app(i))}}
			})
		}),
		"apart from a common database": pods(4*n, func(i int) fixture {
			if i%2 == 0 {
				return pod(name("db", i), 1)
			}
			return avoiding(pod(name(app(i), i), 1), requirement("app", metav1.LabelSelectorOpIn, app(i), "db"))
		}),
		"a host for each label": pods(2*n, func(i int) fixture {
			return avoiding(pod(name("p", i), 2).label(app(i), "yes"), requirement(app(i), metav1.LabelSelectorOpDoesNotExist), requirement("tier", metav1.LabelSelectorOpNotIn, "system"))
		}),
		"a host for each team of namespaces": func() fixtures {
			team := func(i int) string { return name("team", i%(n/10)) }
			spaces := each(n/5, func(i int) fixture {
				return raw{&v1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: app(i), Labels: map[string]string{"team": team(i)}}}}
			})
			return fixtures{nodes(), spaces, each(3*n, func(i int) fixture {
				return avoiding(pod(name("p", i), 2)).edit(func(p *v1.Pod) {
					p.Namespace, p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0].NamespaceSelector = app(i), &metav1.LabelSelector{
						MatchExpressions: []metav1.LabelSelectorRequirement{requirement("team", metav1.LabelSelectorOpNotIn, team(i))},
					}
				})
			})}
		},
		"spread among all on racks of their own": func() fixtures {
			old := each(8*n, func(i int) fixture { return pod(name("old", i), 1).on(name("n", i%n)) })
			return fixtures{nodes(), old, each(2*n, func(i int) fixture {
				racks, a := n/20, i%(n/5)
				return pod(name(app(i), i), 1).requires(rack, name("r", a%racks), name("r", a*7%(racks-1))).spreads(host, v1.DoNotSchedule).edit(func(p *v1.Pod) {
					p.Spec.TopologySpreadConstraints[0].LabelSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{requirement("app", metav1.LabelSelectorOpExists)}}
				})
			})}
		},
		"apart by two common labels": func() fixtures {
			cell := func(p podBuilder, i int) podBuilder {
				return p.label("row", name("r", i%(n/100))).label("column", name("c", i/(n/100)%50))
			}
			return fixtures{nodes(), each(8*n, func(i int) fixture { return cell(pod(name("old", i), 1), i).on(name("n", (i+i/n*7)%n)) }), each(2*n, func(i int) fixture {
				p := cell(pod(name("p", i), 1), i)
				return avoiding(p, requirement("row", metav1.LabelSelectorOpIn, p.Labels["row"]), requirement("column", metav1.LabelSelectorOpIn, p.Labels["column"]))
			})}
		},
		"each prefers its own node": pods(2*n, func(i int) fixture {
			return pod(name("p", i), 10).prefers(10, host, name("n", i*7%n)).prefers(5, rack, name("r", i*7%n/20))
		}),
		"pairs drawn to a host":      pairs(host),
		"pairs drawn to a rack":      pairs(rack),
		"repelled by rack":           pods(4*n, func(i int) fixture { return pod(name(app(i), i), 1).likes(-50, app(i), host).likes(-20, app(i), rack) }),
		"apart by zone and too many": pods(4*n, func(i int) fixture { return pod(name(app(i), i), 1).apart(app(i), zone) }),
		"a taint for each tenant": func() fixtures {
			tainted := each(n, func(i int) fixture { return node(name("n", i), 16).taint(app(i), v1.TaintEffectNoSchedule) })
			return fixtures{tainted, each(6*n, func(i int) fixture {
				return pod(name(app(i), i), int64(1+i%5)).edit(func(p *v1.Pod) { p.Spec.Tolerations = []v1.Toleration{{Key: app(i), Operator: v1.TolerationOpExists}} })
			})}
		},
		"gangs for one host and too many": pods(n+n/5, func(i int) fixture {
			g := name("g", i)
			return fixtures{group(g, 3, i).edit(func(g *gang.Group) { g.Required = []string{host} }), replicas(3, g, 4, in(g))}
		}),
		"gangs with too few local volumes": func() fixtures {
			return fixtures{nodes(), localClass(), each(n, func(i int) fixture { return localVolume(name("disk", i), name("n", i), 1) }), each(3*n/10, func(i int) fixture {
				g := name("g", i)
				return fixtures{group(g, 4, i).edit(requireRack), each(4, func(j int) fixture { return claiming(pod(name(g, j), 1).gang(g), 1) })}
			})}
		},
		"evicting for ports": func() fixtures {
			old := each(8*n, func(i int) fixture { return pod(name("old", i), 2).port(int32(80 + i/n)).on(name("n", i%n)) })
			return fixtures{nodes(), old, each(n, func(i int) fixture { return urgent(pod(name(app(i), i), 1)).port(int32(80 + i%8)) })}
		},
		"evicting beside partners": func() fixtures {
			return fixtures{nodes(), full(), each(n, func(i int) fixture { return urgent(pod(name(app(i), i), 3)).near(name("old", i%(n/5)%50), rack) })}
		},
		"evicting for nominated pods": func() fixtures {
			leaving := each(2*n, func(i int) fixture {
				return pod(name("old", i), 8).on(name("n", i%n)).edit(func(p *v1.Pod) { p.DeletionTimestamp = new(at(0)) })
			})
			return fixtures{nodes(), leaving, each(n, func(i int) fixture {
				return urgent(pod(name(app(i), i), 12)).edit(func(p *v1.Pod) { p.Status.NominatedNodeName = name("n", i*7%n) })
			})}
		},
		"evicting for many gangs": func() fixtures {
			return fixtures{nodes(), full(), each(n/5, func(i int) fixture {
				g := name("g", i)
				return fixtures{group(g, 4, i).edit(requireRack), replicas(4, g, 4, urgent, in(g))}
			})}
		},
		"gangs among single pods": pods(3*n/5, func(i int) fixture {
			g := name("g", i)
			created := func(p podBuilder) podBuilder { return p.created(i) }
			return fixtures{group(g, 4, i).edit(requireRack), replicas(4, g, 6, in(g), created), replicas(4, name("single", i), int64(1+i%5), created)}
		}),
		"gangs that have begun": pods(n, func(i int) fixture {
			g := name("g", i)
			return fixtures{group(g, 4, i).edit(requireRack), pod(name(g, 9), 4).gang(g).on(name("n", i)), replicas(3, g, 5, in(g))}
		}),
		"evicting whole gangs": func() fixtures {
			members := each(8*n, func(i int) fixture { return pod(name("old", i), 2).gang(name("g", i/(n/5))).on(name("n", i%n)) })
			return fixtures{nodes(), members, each(40, func(i int) fixture { return group(name("g", i), n/5, i) }), replicas(n/5, "new", 4, urgent)}
		},
		"evicting until the budgets are spent": func() fixtures {
			return fixtures{nodes(), full(), each(50, func(i int) fixture { return budget(name("old", i), 6) }),
				each(n, func(i int) fixture { return urgent(pod(name(app(i), i), 3)).apart(app(i), host) })}
		},
		"evicting two with budgets for one": func() fixtures {
			return fixtures{nodes(), full(), each(50, func(i int) fixture { return budget(name("old", i), 1) }), urgent(pod("small", 1)),
				each(n, func(i int) fixture { return urgent(pod(name(app(i), i), 4)).apart(app(i), host) })}
		},
		"evicting for gangs past a budget": func() fixtures {
			return fixtures{nodes(), full(), each(50, func(i int) fixture { return budget(name("old", i), 3) }), each(n/10, func(i int) fixture {
				g := name("g", i)
				return fixtures{group(g, 8, i).edit(requireRack), replicas(8, g, 4, urgent, in(g), func(p podBuilder) podBuilder { return p.asks(v1.ResourceMemory, int64(1+i)) })}
			})}
		},
		"evicting gangs that cannot go": func() fixtures {
			members := each(8*n, func(i int) fixture {
				return pod(name("old", i), 2).gang(name("g", i/8)).priority(int32(i % 8 / 7 * min(i/8, 1) * 1e6)).on(name("n", i%n))
			})
			return fixtures{nodes(), members, each(n, func(i int) fixture { return group(name("g", i), 8, i) }),
				each(n, func(i int) fixture { return urgent(pod(name(app(i), i), 2)).apart(app(i), host) })}
		},
		"evicting for gangs that have begun": func() fixtures {
			old := full()
			return fixtures{nodes(), old, each(n, func(i int) fixture {
				g := name("g", i)
				urgent(old[i].(podBuilder)).gang(g)
				return fixtures{group(g, 3, i).edit(requireRack), replicas(2, g, 2, urgent, in(g))}
			})}
		},
		"evicting from spreads": func() fixtures {
			old := full()
			for i, p := range old {
				p.(podBuilder).label("app", app(i/7))
			}
			return fixtures{nodes(), old, each(n, func(i int) fixture { return urgent(pod(name(app(i), i), 3)).spreads(zone, v1.DoNotSchedule) })}
		},
		"evicting by share and by priority":   teams(func(i int) int { return i * i % 193 }, func(i int) int { return i % 200 }),
		"evicting until the loans are repaid": teams(func(i int) int { return i % 10 }, func(i int) int { return 10 + i%190 }),
		"evicting within each queue":          teams(func(i int) int { return i % (n / 25) }, func(i int) int { return i % (n / 25) }),
		"evicting in vain for a port": func() fixtures {
			guards := each(n-1, func(i int) fixture { return pod(name("guard", i), 0).priority(1e6).port(80).on(name("n", i)) })
			return fixtures{nodes(), full(), guards, each(n, func(i int) fixture { return urgent(sized("new", i)).port(80) })}
		},
		"evicting for replicas that keep apart": func() fixtures {
			return fixtures{nodes(), full(), each(2*n, func(i int) fixture { return urgent(pod(name(app(i), i), 2)).apart(app(i), zone) })}
		},
		"evicting for too few local volumes": func() fixtures {
			return fixtures{nodes(), full(), localClass(), each(n/50, func(i int) fixture { return localVolume(name("disk", i), name("n", i), 1) }),
				each(n, func(i int) fixture { return claiming(urgent(pod(name(app(i), i), 2)), 1) })}
		},
		"too few attach slots": func() fixtures {
			return fixtures{nodes(), attachLimits(n, 3), each(4*n, func(i int) fixture { return attaching(pod(name(app(i), i), 1).apart(app(i), host), name("z", i%3)) })}
		},
		"spread with volumes in each zone": func() fixtures {
			return fixtures{nodes(), attachLimits(n, 8), each(2*n, func(i int) fixture {
				return attaching(pod(name(app(i), i), 2).spreads(zone, v1.DoNotSchedule), name("z", i%3))
			})}
		},
		"a host for each namespace": pods(3*n, func(i int) fixture {
			return pod(name("p", i), 2).apart("", host).edit(func(p *v1.Pod) {
				term := &p.Spec.Affinity.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution[0]
				p.Namespace, term.LabelSelector, term.NamespaceSelector = app(i), &metav1.LabelSelector{}, &metav1.LabelSelector{
					MatchExpressions: []metav1.LabelSelectorRequirement{{Key: v1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: []string{app(i)}}},
				}
			})
		}),
		"evicting for gangs": func() fixtures {
			return fixtures{nodes(), full(), each(n/100, func(i int) fixture {
				g := name("g", i)
				return fixtures{group(g, 9, i).edit(requireRack), replicas(8, g, 8, urgent, in(g)), urgent(pod(g, 1)).gang(g)}
			})}
		},
	}
}

func TestAwkwardBatches(t *testing.T) {
	t.Parallel()
	for name, build := range awkward(100) {
		eachPolicy(t, name, func(t *testing.T, config flowsched.Config) {
			config.Preempt = true
			if plan := checkedPlan(t, snapshotOf(build()), config); len(plan.Placements) == 0 {
				t.Error("nothing is placed")
			}
		})
	}
}

// Past certain sizes a pod looks at only some nodes, or a network links only some groups.
// That may change where pods go, but not whether.
func TestPartialSearchesMissNoRoom(t *testing.T) {
	sizes := func(count int, prefix string, edit func(p podBuilder, i int) podBuilder) (list fixtures) {
		for i := range count {
			list = append(list, edit(pod(fmt.Sprint(prefix, "-", i), 1).asks(v1.ResourceMemory, int64(1+i)), i))
		}
		return list
	}
	nodes := func(count int) fixtures {
		return times(count, "n", func(name string) nodeBuilder { return node(name, 1).has(v1.ResourceMemory, 1000) })
	}
	same := func(p podBuilder, _ int) podBuilder { return p }
	for name, c := range map[string]struct {
		cluster fixtures
		placed  counts
	}{
		"more nodes than a window": {
			fixtures{nodes(2200), sizes(40, "any", same), replicas(2, "rival", 1, func(p podBuilder) podBuilder { return p.selects(host, "n-0") })},
			counts{"any": 40, "rival": 1},
		},
		"more groups than links": {
			fixtures{nodes(400), sizes(100, "any", same), sizes(300, "keen", func(p podBuilder, i int) podBuilder { return p.prefers(1, host, fmt.Sprint("n-", i)) })},
			counts{"any": 100, "keen": 300},
		},
	} {
		eachPolicy(t, name, func(t *testing.T, config flowsched.Config) {
			want(t, "placed", c.placed, byApp(checkedPlan(t, snapshotOf(c.cluster), config)))
		})
	}
}

// Victims are searched for on only some nodes, which are those with the lowest bounds on the harm.
func TestTheLeastHarmIsFoundAmongManyNodes(t *testing.T) {
	const nodes = 400
	rapid.Check(t, func(t *rapid.T) {
		var cluster fixtures
		low, large := rapid.IntRange(0, nodes/2-1).Draw(t, "low"), rapid.IntRange(nodes/2, nodes-1).Draw(t, "large")
		for i := range nodes {
			name := fmt.Sprint("n-", i)
			residents := replicas(2, "old"+fmt.Sprint(i), 2, func(p podBuilder) podBuilder { return p.priority(2).on(name) })
			switch i {
			case low:
				residents = replicas(4, "low", 1, func(p podBuilder) podBuilder { return p.priority(1).on(name) })
			case large:
				residents = fixtures{pod("large", 4).priority(2).on(name)}
			}
			cluster = append(cluster, node(name, 4), residents)
		}
		plan := must(flowsched.Schedule(t.Context(), snapshotOf(cluster, replicas(2, "new", 4, urgent)), flowsched.Config{Preempt: true}))
		victims := counts{}
		for _, e := range plan.Evictions {
			victims[appOf(e.Name)]++
		}
		want(t, "victims", counts{"low": 4, "large": 1}, victims)
	})
}

func TestTenantsThatKeepADomainToThemselvesFillIt(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"a host for each tenant beside agents", "a host for each namespace", "a host for each team of namespaces", "a rack for each tenant"} {
		eachPolicy(t, name, func(t *testing.T, config flowsched.Config) {
			want(t, "pending", 0, len(must(flowsched.Schedule(t.Context(), snapshotOf(awkward(500)[name]()), config)).Pending))
		})
	}
}

func TestAPodCountsInTheFewOfManySpreadsThatCoverItsNode(t *testing.T) {
	t.Parallel()
	cluster := fixtures{}
	for i := range 100 { // each workload has two nodes, and shares each with another
		here, next := fmt.Sprint("n-", i), fmt.Sprint("n-", (i+1)%100)
		cluster = append(cluster, node(here, 16), replicas(2+i%5, fmt.Sprint("app-", i), 1, func(p podBuilder) podBuilder {
			return p.requires(host, here, next).spreads(host, v1.DoNotSchedule).edit(func(p *v1.Pod) {
				p.Spec.TopologySpreadConstraints[0].LabelSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{requirement("app", metav1.LabelSelectorOpExists)}}
			})
		}))
	}
	eachPolicy(t, "ring", func(t *testing.T, config flowsched.Config) {
		want(t, "pending", 0, len(checkedPlan(t, snapshotOf(cluster), config).Pending))
	})
}

func TestAPodIsDrawnToAllButItsOwnKind(t *testing.T) {
	others := func(p podBuilder) podBuilder {
		return p.likes(50, "", host).edit(func(p *v1.Pod) {
			term := &p.Spec.Affinity.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution[0].PodAffinityTerm
			term.LabelSelector = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{requirement("app", metav1.LabelSelectorOpNotIn, p.Labels["app"])}}
		})
	}
	for name, cluster := range map[string]fixtures{
		"by its own term": {replicas(2, "web", 1, runningOn("a-0")), pod("db", 2).on("b-0"), others(pod("web-9", 1))},
		"by theirs":       {replicas(2, "web", 1, runningOn("a-0"), others), others(pod("db", 2)).on("b-0"), pod("web-9", 1)},
	} {
		eachPolicy(t, name, func(t *testing.T, config flowsched.Config) {
			want(t, "placed", counts{"web@b": 1}, byPlace(checkedPlan(t, snapshotOf(node("a-0", 8), node("b-0", 8), node("c-0", 8), cluster), config)))
		})
	}
}

func TestSparseNetworksServePreferencesAboutPods(t *testing.T) {
	const apps = 300 // times as many groups is more than a network links
	for _, key := range []string{rack, host} {
		var cluster fixtures
		for i := range apps {
			home, partner, app := fmt.Sprint("n", i), fmt.Sprint("db", i), fmt.Sprint("web", i)
			cluster = append(cluster, node(home+"-0", 8).label(rack, home), node(home+"-1", 8).label(rack, home),
				pod(partner, 1).on(home+"-1"), pod(app, int64(1+i%2)).likes(1, partner, key).likes(-1, "absent", rack))
		}
		for _, p := range checkedPlan(t, snapshotOf(cluster), flowsched.Config{}).Placements {
			if home := "n" + strings.TrimPrefix(p.Name, "web"); appOf(p.Node) != home || key == host && p.Node != home+"-1" {
				t.Fatalf("by %s, %s is on %s", key, p.Name, p.Node)
			}
		}
	}
}

func TestExtremeAmountsArePlanned(t *testing.T) {
	amount := rapid.SampledFrom([]int64{0, 1, 3, 1 << 31, 1<<53 + 1, 1 << 59, 1 << 62, math.MaxInt64})
	rapid.Check(t, func(t *rapid.T) {
		cluster := times(3, "n", func(name string) nodeBuilder {
			return node(name, amount.Draw(t, "cpu")>>10).has(v1.ResourceMemory, amount.Draw(t, "memory")).has(v1.ResourcePods, amount.Draw(t, "pods"))
		})
		cluster = append(cluster, times(6, "p", func(name string) podBuilder {
			return pod(name, amount.Draw(t, "cpu")>>10).asks(v1.ResourceMemory, amount.Draw(t, "memory"))
		}))
		config, cost := drawConfig(t), rapid.SampledFrom([]int32{math.MinInt32, 0, math.MaxInt32}).Draw(t, "cost")
		config.Hooks.Cost = func(*v1.Pod, *v1.Node) int32 { return cost }
		snapshot := snapshotOf(cluster)
		if err := flowsched.Verify(snapshot, must(flowsched.Schedule(t.Context(), snapshot, config))); err != nil {
			t.Fatal(err)
		}
	})
}

func eachAwkward(b *testing.B, run func(*testing.B, *flowsched.Snapshot, flowsched.Config)) {
	b.Helper()
	batches := awkward(5000)
	for _, name := range slices.Sorted(maps.Keys(batches)) {
		b.Run(name, func(b *testing.B) { run(b, snapshotOf(batches[name]()), flowsched.Config{Preempt: true}) })
	}
}

func BenchmarkAwkward(b *testing.B) { eachAwkward(b, benchmarkSchedule) }
