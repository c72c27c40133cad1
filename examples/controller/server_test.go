package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/keyutil"
)

// patience bounds each wait. It is far more than any takes, even on a busy machine.
const patience = 2 * time.Minute

// server is an etcd and a kube-apiserver on loopback, with no other component. It has the
// objects of rbac.yaml.
type server struct {
	*kubernetes.Clientset // as an administrator
	custom                dynamic.Interface
	asAdmin               *rest.Config
	asController          *rest.Config // as the service account of rbac.yaml
}

func needPrograms(t testing.TB, programs ...string) {
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil && os.Getenv("CI") == "true" {
			t.Fatal(err)
		} else if err != nil {
			t.Skipf("%s is not on PATH; README.md says how to install it", program)
		}
	}
}

func startServer(t testing.TB) *server {
	needPrograms(t, "etcd", "kube-apiserver")
	dir, ports := t.TempDir(), freePorts(t, 3)
	store, peer := "http://127.0.0.1:"+ports[0], "http://127.0.0.1:"+ports[1]
	start(t, exec.Command("etcd", "--data-dir", filepath.Join(dir, "etcd"), "--unsafe-no-fsync", "--log-level", "error",
		"--listen-client-urls", store, "--advertise-client-urls", store,
		"--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer, "--initial-cluster", "default="+peer))

	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	must(t, err)
	adminToken, keyFile := rand.Text(), writeFile(t, string(keyPEM))
	start(t, exec.Command("kube-apiserver", "--etcd-servers", store, "--cert-dir", dir,
		"--bind-address", "127.0.0.1", "--advertise-address", "127.0.0.1", "--secure-port", ports[2],
		"--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.0.0.0/24", "--delete-collection-workers", "8",
		"--disable-admission-plugins", "ServiceAccount,TaintNodesByCondition,StorageObjectInUseProtection", "--authorization-mode", "RBAC",
		"--feature-gates", "DRAExtendedResource=true,DRADeviceBindingConditions=true",
		"--token-auth-file", writeFile(t, adminToken+",admin,1,system:masters\n"),
		"--service-account-issuer", "https://127.0.0.1", "--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile))

	s := &server{asAdmin: &rest.Config{
		Host: "https://127.0.0.1:" + ports[2], BearerToken: adminToken, QPS: -1,
		TLSClientConfig: rest.TLSClientConfig{CAFile: filepath.Join(dir, "apiserver.crt")},
	}}
	eventually(t, "the API server is ready", func() error {
		// The server writes its certificate as it starts, so this too may fail at first.
		s.Clientset, err = kubernetes.NewForConfig(s.asAdmin)
		if err != nil {
			return err
		}
		_, errDefault := s.CoreV1().Namespaces().Get(t.Context(), metav1.NamespaceDefault, metav1.GetOptions{})
		_, errSystem := s.CoreV1().Namespaces().Get(t.Context(), metav1.NamespaceSystem, metav1.GetOptions{})
		return errors.Join(errDefault, errSystem, s.RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error())
	})
	s.custom, err = dynamic.NewForConfig(s.asAdmin)
	must(t, err)
	s.apply(t, readFile(t, "rbac.yaml"))
	s.asController = s.as(t, "flowsched")
	return s
}

// as returns the way in for a service account of kube-system.
func (s *server) as(t testing.TB, account string) *rest.Config {
	token, err := s.CoreV1().ServiceAccounts(metav1.NamespaceSystem).CreateToken(t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	must(t, err)
	config := rest.CopyConfig(s.asAdmin)
	config.BearerToken = token.Status.Token
	return config
}

// apply applies the objects in a YAML stream, waiting for their kinds to be served. An unknown field is an error.
func (s *server) apply(t testing.TB, text string) (applied []*unstructured.Unstructured) {
	t.Helper()
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		var object unstructured.Unstructured
		err := decoder.Decode(&object)
		if errors.Is(err, io.EOF) {
			return applied
		}
		must(t, err)
		eventually(t, "the server takes "+object.GetName(), func() error {
			stored, err := s.custom.Resource(resourceOf(&object)).Namespace(object.GetNamespace()).
				Apply(t.Context(), object.GetName(), &object, metav1.ApplyOptions{FieldManager: "test", Force: true})
			if err == nil {
				applied = append(applied, stored)
			}
			return err
		})
	}
}

func resourceOf(object *unstructured.Unstructured) schema.GroupVersionResource {
	resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
	return resource
}

// kubeconfig writes a file with which a program reaches the server in that way.
func kubeconfig(t testing.TB, c *rest.Config) (path string) {
	return writeFile(t, fmt.Sprintf(`{apiVersion: v1, kind: Config, current-context: test,
  clusters: [{name: test, cluster: {server: %q, certificate-authority: %q}}], users: [{name: test, user: {token: %q}}],
  contexts: [{name: test, context: {cluster: test, user: test}}]}`, c.Host, c.CAFile, c.BearerToken))
}

// process is a program that a test has started.
type process struct {
	*exec.Cmd
	output string // the path of a file
	ended  chan struct{}
}

// start runs a program until the test ends, and shows its last words if the test fails.
func start(t testing.TB, cmd *exec.Cmd) *process {
	t.Helper()
	output, err := os.Create(filepath.Join(t.TempDir(), "output"))
	must(t, err)
	cmd.Stdout, cmd.Stderr = output, output
	must(t, cmd.Start())
	p := &process{cmd, output.Name(), make(chan struct{})}
	go func() {
		_, _ = cmd.Wait(), output.Close()
		close(p.ended)
	}()
	t.Cleanup(func() {
		p.kill()
		if text := readFile(t, p.output); t.Failed() {
			t.Logf("%s (%v):\n%s", filepath.Base(cmd.Path), cmd.ProcessState, text[max(0, len(text)-2000):])
		}
	})
	return p
}

func (p *process) kill() {
	_ = p.Process.Kill()
	<-p.ended
}

func (p *process) exitCode(t testing.TB) int {
	t.Helper()
	await(t, "the program ends", p.ended)
	return p.ProcessState.ExitCode()
}

func freePorts(t testing.TB, n int) (ports []string) {
	for range n {
		listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		must(t, err)
		defer func() { _ = listener.Close() }() // only at the end, so that the ports differ
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

func writeFile(t testing.TB, text string) (path string) {
	path = filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func readFile(t testing.TB, path string) string {
	text, err := os.ReadFile(path)
	must(t, err)
	return string(text)
}

func eventually(t testing.TB, what string, check func() error) {
	t.Helper()
	start := time.Now()
	for {
		err := check()
		if err == nil {
			return
		}
		waited := time.Since(start)
		if waited > patience {
			t.Fatalf("gave up waiting until %s: %v", what, err)
		}
		time.Sleep(min(20*time.Millisecond+waited/5, 250*time.Millisecond))
	}
}

func await(t testing.TB, what string, done <-chan struct{}) {
	t.Helper()
	select {
	case <-done:
	case <-time.After(patience):
		t.Fatalf("gave up waiting until %s", what)
	}
}

// expect returns an error with the message unless ok.
func expect(ok bool, format string, args ...any) error {
	if ok {
		return nil
	}
	return fmt.Errorf(format, args...)
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
