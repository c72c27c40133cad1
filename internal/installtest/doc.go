// Package installtest checks that the library works from outside its checkout: fetched
// from a git URL or a module proxy, imported by another module, and installed as a
// command. It uses local files and the module cache, and no network.
package installtest
