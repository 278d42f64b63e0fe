function h = row_lasso(W, fixed_mask, fixed_values, lam)
  % Minimise 0.5 * norm(W * h)^2 + lam * norm(h, 1) with h(fixed_mask) = fixed_values(fixed_mask).
  % This is the solver under test: proximal gradient with momentum and restarts.
  h = fixed_values(:) .* fixed_mask(:);
  free = ~fixed_mask(:) & any(W, 1)';
  if ~any(free)
    return
  end

  % With columns of unit length, one step size suits them all.
  lengths = sqrt(sum(W(:, free) .^ 2, 1))';
  columns = W(:, free) ./ lengths';
  gram = columns' * columns;
  linear = columns' * (W * h);
  step = 1 / norm(gram);  % the largest eigenvalue
  threshold = step * lam ./ lengths;

  x = zeros(size(lengths));
  ahead = x;
  age = 0;
  for iteration = 1:50000
    moved = ahead - step * (gram * ahead + linear);
    next = sign(moved) .* max(abs(moved) - threshold, 0);
    done = norm(next - ahead) <= 1e-12 * norm(next);
    if (ahead - next)' * (next - x) > 0
      age = 0;
    end
    ahead = next + age / (age + 3) * (next - x);
    age = age + 1;
    x = next;
    if done
      break
    end
  end
  h(free) = x ./ lengths;
end
