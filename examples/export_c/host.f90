! Checks the exported surrogate against Luxel's own numbers. It stops with 1 if they differ.
program host
  use, intrinsic :: iso_c_binding, only: c_float
  use surrogate_mod
  implicit none

  ! Five numbers for each point: its two coordinates, the value, and the Jacobian.
  real(c_float), parameter :: table(*) = [ &
    ! ROWS
  ]
  type(surrogate_jacobian_scratch), save :: scratch
  ! The Jacobian is (input, output) here.
  real(c_float) :: row(5), y(1), jacobian(2, 1)
  integer :: first

  do first = 1, size(table), 5
    row = table(first:first + 4)
    if (surrogate_jacobian(row(1:2), y, jacobian, scratch) /= surrogate_ok) stop 1
    if (.not. all(abs([y, jacobian(:, 1)] - row(3:5)) <= 1e-5 * (1 + abs(row(3:5))))) stop 1
  end do
  print '(a, i0, a)', "the value and the Jacobian agree with Luxel's at ", size(table) / 5, " points"
end program
