package installtest

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"

	// Importing what the programs need puts it in the module cache.
	_ "golang.org/x/term"

	_ "github.com/flowsched/flowsched"
	_ "github.com/flowsched/flowsched/manifest"
)

const (
	module  = "github.com/flowsched/flowsched"
	version = "v0.1.0"
	root    = "../.."
)

func TestInstall(t *testing.T) {
	if testing.Short() {
		t.Skip("builds programs")
	}
	release := releaseFiles(t)
	// Both routes unpack to one path, so the second finds its build cached.
	modCache := filepath.Join(t.TempDir(), "mod")

	t.Run("module proxy", func(t *testing.T) {
		user := newUser(t, modCache, "GOPROXY="+publishZip(t, release))
		user.runsTheMainJob(t)

		for path := range strings.FieldsSeq(user.run(t, "go", "list", "-deps", "-f", "{{.ImportPath}}", ".", module+"/examples/schedule")) {
			if strings.HasPrefix(path, "k8s.io/client-go") || strings.HasPrefix(path, "k8s.io/kubernetes") {
				t.Errorf("%s is linked", path)
			}
		}
		withCgo := user.with("CGO_ENABLED=1").run(t, "go", "list", "-deps", "-f", "{{if and .CgoFiles (not .Standard)}}{{.ImportPath}}{{end}}", ".")
		if withCgo != "" {
			t.Errorf("these packages use cgo: %s", withCgo)
		}

		bin := t.TempDir()
		user.with("GOBIN="+bin).run(t, "go", "install", module+"/examples/schedule")
		if out := user.run(t, filepath.Join(bin, "schedule")); !strings.Contains(out, "Placed 2 of 3 pods") {
			t.Errorf("the installed command printed:\n%s", out)
		}
	})

	t.Run("git URL", func(t *testing.T) {
		if _, err := exec.LookPath("git"); err != nil {
			t.Skip(err)
		}
		newUser(t, modCache, "GOPROXY=off", "GONOPROXY="+module, "GIT_CONFIG_COUNT=1",
			"GIT_CONFIG_KEY_0=url."+publishRepository(t, release)+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+module,
		).runsTheMainJob(t)
	})
}

// "go install path@version" refuses a module that has either directive.
func TestModuleHasNoReplaceOrExclude(t *testing.T) {
	out := newShell(root).run(t, "go", "mod", "edit", "-print")
	for line := range strings.Lines(out) {
		if strings.HasPrefix(line, "replace") || strings.HasPrefix(line, "exclude") {
			t.Errorf("go.mod has %q", line)
		}
	}
}

// releaseFiles returns what a release of the checkout would hold.
func releaseFiles(t *testing.T) fstest.MapFS {
	checkout, files := os.DirFS(root), fstest.MapFS{}
	must(t, fs.WalkDir(checkout, ".", func(path string, d fs.DirEntry, err error) error {
		if err != nil || path == "." {
			return err
		}
		if _, err := fs.Stat(checkout, path+"/go.mod"); d.IsDir() && (err == nil || strings.HasPrefix(d.Name(), ".")) {
			return fs.SkipDir
		}
		if d.Type().IsRegular() && !strings.HasPrefix(d.Name(), ".") {
			files[path] = &fstest.MapFile{Mode: 0o644}
			files[path].Data, err = fs.ReadFile(checkout, path)
		}
		return err
	}))
	return files
}

// publishZip returns the URL of a module proxy that serves the release.
func publishZip(t *testing.T, release fstest.MapFS) string {
	var archive bytes.Buffer
	w := zip.NewWriter(&archive)
	for path, file := range release {
		entry, err := w.CreateHeader(&zip.FileHeader{Name: module + "@" + version + "/" + path})
		must(t, err)
		_, err = entry.Write(file.Data)
		must(t, err)
	}
	must(t, w.Close())
	dir, stem := t.TempDir(), module+"/@v/"+version
	must(t, os.CopyFS(dir, fstest.MapFS{
		stem + ".info": {Data: []byte(`{"Version": "` + version + `"}`)},
		stem + ".mod":  release["go.mod"],
		stem + ".zip":  {Data: archive.Bytes()},
	}))
	return fileURL(dir)
}

// publishRepository returns the URL of a git repository with the release as a tag.
func publishRepository(t *testing.T, release fstest.MapFS) string {
	repo := newShell(t.TempDir())
	must(t, os.CopyFS(repo.dir, release))
	repo.run(t, "git", "init", "-q")
	repo.run(t, "git", "add", ".")
	repo.run(t, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "-qm", "Release")
	repo.run(t, "git", "tag", version)
	return fileURL(repo.dir)
}

func fileURL(dir string) string {
	return (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(dir), "/")}).String()
}

// newUser makes a module that requires the library, with an empty module cache. The
// library's own dependencies are replaced by their folders in the real cache, which
// stays untouched and whose packages are already compiled.
func newUser(t *testing.T, modCache string, env ...string) shell {
	must(t, os.RemoveAll(modCache))
	user := newShell(t.TempDir()).with("GOMODCACHE="+modCache, "GOFLAGS=-modcacherw").with(env...)
	var sums struct{ Sum, GoModSum string }
	must(t, json.Unmarshal([]byte(user.run(t, "go", "mod", "download", "-json", module+"@"+version)), &sums))
	goSum := fmt.Sprintf("%s %s %s\n%[1]s %[2]s/go.mod %[4]s\n", module, version, sums.Sum, sums.GoModSum)

	checkout := newShell(root)
	goMod := fmt.Appendf(nil, "module example.com/user\ngo %s\nrequire %s %s\n", checkout.run(t, "go", "list", "-m", "-f", "{{.GoVersion}}"), module, version)
	// A replacement must have a go.mod, and old modules have theirs outside their folder.
	overlay := struct{ Replace map[string]string }{map[string]string{}}
	const format = "{{with .Module}}{{if not .Main}}{{.Path}}\t{{.Version}}\t{{.Dir}}\t{{.GoMod}}{{end}}{{end}}"
	modules := strings.Split(checkout.run(t, "go", "list", "-deps", "-f", format, "./examples/schedule"), "\n")
	slices.Sort(modules)
	for _, line := range slices.Compact(modules) {
		fields := strings.Split(line, "\t")
		goMod = fmt.Appendf(goMod, "require %s %s\nreplace %[1]s => %[3]q\n", fields[0], fields[1], fields[2])
		overlay.Replace[filepath.Join(fields[2], "go.mod")] = fields[3]
	}
	overlayJSON, err := json.Marshal(overlay)
	must(t, err)
	must(t, os.CopyFS(user.dir, os.DirFS("testdata")))
	must(t, os.CopyFS(user.dir, fstest.MapFS{"go.mod": {Data: goMod}, "go.sum": {Data: []byte(goSum)}, "overlay.json": {Data: overlayJSON}}))
	// Without optimisation and debug information, the library compiles much faster.
	return user.with("GOFLAGS=-modcacherw -buildvcs=false -overlay=overlay.json '-ldflags=-s -w' '-gcflags=" + module + "/...=-N -l -dwarf=false'")
}

func (s shell) runsTheMainJob(t *testing.T) {
	cluster, err := filepath.Abs(filepath.Join(root, "examples", "schedule", "demo.yaml"))
	must(t, err)
	got := strings.Split(s.run(t, "go", "run", ".", cluster), "\n")
	slices.Sort(got)
	if diff := cmp.Diff([]string{"api small", "db large"}, got); diff != "" {
		t.Errorf("placements (-want +got):\n%s", diff)
	}
}

// shell runs commands that can reach local files only.
type shell struct {
	dir string
	env []string
}

func newShell(dir string) shell {
	// Variables such as GIT_DIR, which git sets for its hooks, would lead to the checkout.
	env := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "GIT_") })
	return shell{dir, env}.with("GOPROXY=off", "GONOPROXY=none", "GOSUMDB=off", "GOWORK=off",
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_CONFIG_NOSYSTEM=1")
}

func (s shell) with(env ...string) shell { return shell{s.dir, slices.Concat(s.env, env)} }

func (s shell) run(t *testing.T, name string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Env, cmd.Stderr = s.dir, s.env, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s%s", cmd, err, out, &stderr)
	}
	return strings.TrimSpace(string(out))
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
